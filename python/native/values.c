/* Statuses and sizes, between C and Python. */
#include "native.h"

bool succeeded(avk_status status) {
    if (status == AVK_OK) return true;
    PyObject *type = PyExc_RuntimeError;
    if (status == AVK_ERROR_ARGUMENT || status == AVK_ERROR_SHAPE || status == AVK_ERROR_LAYOUT ||
        status == AVK_ERROR_LOCATION)
        type = PyExc_ValueError;
    if (status == AVK_ERROR_TYPE) type = PyExc_TypeError;
    if (status == AVK_ERROR_UNSUPPORTED) type = PyExc_NotImplementedError;
    if (status == AVK_ERROR_MEMORY) type = PyExc_MemoryError;
    PyErr_Format(type, "%s", avk_last_error());
    return false;
}

bool is_false(PyObject *result) {
    const bool answer = result && PyObject_Not(result) == 1;
    Py_XDECREF(result);
    return answer;
}

int read_sizes(PyObject *tuple, int64_t *sizes) {
    const Py_ssize_t rank = PyTuple_Size(tuple);
    for (Py_ssize_t d = 0; d < rank && d < AVK_MAX_RANK; d++) {
        sizes[d] = PyLong_AsLongLong(PyTuple_GetItem(tuple, d));
        if (sizes[d] == -1 && PyErr_Occurred()) return -1;
    }
    return (int)rank;
}

PyObject *tuple_of(const int64_t *sizes, int rank) {
    PyObject *tuple = PyTuple_New(rank);
    for (int d = 0; tuple && d < rank; d++) {
        PyObject *size = PyLong_FromLongLong(sizes[d]);
        if (!size || PyTuple_SetItem(tuple, d, size) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}
