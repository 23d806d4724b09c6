/* Checks a patched module against its record, as patching/_snapshot.py describes. In Python that
 * takes longer than launching the kernel. */
#include "native.h"

/* The fields of a part's digest, in the order of _snapshot.Digest. */
enum { KIND, OWN, EMPTY, OTHERS, ABSENT, NAMES, CHILDREN, SLOTS, TENSOR_COUNT };

static struct {
    PyObject *dict, *_modules, *_parameters, *_buffers;
} names;

#define INTERN(name) (names.name = PyUnicode_InternFromString(#name))
#define ITEM PyTuple_GetItem
#define EACH(index, tuple)                                                                         \
    for (Py_ssize_t index = 0, index##_end = PyTuple_Size(tuple); (index) < index##_end; (index)++)

/* Borrowed, or NULL. */
static PyObject *look_up(PyObject *dict, PyObject *key) {
    return dict && PyDict_Check(dict) ? PyDict_GetItemWithError(dict, key) : NULL;
}

static Py_ssize_t size_of(PyObject *dict) {
    return dict && PyDict_Check(dict) ? PyDict_Size(dict) : -1;
}

static bool is_equal(PyObject *value, PyObject *recorded) {
    if (!value || value == recorded) return value != NULL;
    return Py_TYPE(value) == Py_TYPE(recorded) &&
           PyObject_RichCompareBool(value, recorded, Py_EQ) == 1;
}

/* Whether each (getter, value) holds for the module. */
static bool has_attributes(PyObject *module, PyObject *pairs) {
    EACH(i, pairs) {
        PyObject *value = PyObject_CallFunctionObjArgs(ITEM(ITEM(pairs, i), 0), module, NULL);
        const bool same = is_equal(value, ITEM(ITEM(pairs, i), 1));
        Py_XDECREF(value);
        if (!same) return false;
    }
    return true;
}

static bool has_settings(PyObject *state, PyObject *digest) {
    PyObject *own = ITEM(digest, OWN), *empty = ITEM(digest, EMPTY), *absent = ITEM(digest, ABSENT);
    PyObject *name, *recorded;
    for (Py_ssize_t at = 0; PyDict_Next(own, &at, &name, &recorded);)
        if (!is_equal(look_up(state, name), recorded)) return false;
    EACH(i, empty) {
        if (size_of(look_up(state, ITEM(empty, i))) != 0) return false;
    }
    EACH(i, absent) {
        if (look_up(state, ITEM(absent, i))) return false;
    }
    return true;
}

static bool take_children(PyObject *state, PyObject *digest, PyObject *queue) {
    PyObject *modules = look_up(state, names._modules), *key;
    PyObject *recorded = ITEM(digest, NAMES), *children = ITEM(digest, CHILDREN);
    if (size_of(modules) != PyTuple_Size(recorded)) return false;
    for (Py_ssize_t at = 0, i = 0; PyDict_Next(modules, &at, &key, NULL); i++)
        if (!is_equal(key, ITEM(recorded, i))) return false;
    Py_ssize_t present = 0;
    EACH(i, recorded) present += look_up(modules, ITEM(recorded, i)) != Py_None;
    EACH(i, children) {
        if (PyList_Append(queue, look_up(modules, ITEM(children, i))) < 0) return false;
    }
    return present == PyTuple_Size(children);
}

static bool has_shape(PyObject *object, PyObject *shape) {
    avk_tensor tensor;
    if (!is_ordinary_tensor(object) || !read_torch_tensor(object, &tensor)) return false;
    if (tensor.rank != PyTuple_Size(shape) || tensor.rank > AVK_MAX_RANK) return false;
    EACH(d, shape) {
        if (tensor.shape[d] != PyLong_AsLongLong(ITEM(shape, d))) return false;
    }
    return true;
}

static bool take_tensors(PyObject *state, PyObject *digest, PyObject *tensors) {
    if (size_of(look_up(state, names._parameters)) + size_of(look_up(state, names._buffers)) !=
        PyLong_AsSsize_t(ITEM(digest, TENSOR_COUNT)))
        return false;
    PyObject *slots = ITEM(digest, SLOTS);
    EACH(i, slots) {
        PyObject *slot = ITEM(slots, i), *store = ITEM(slot, 0);
        PyObject *tensor = look_up(store == Py_None ? state : look_up(state, store), ITEM(slot, 1));
        if (!tensor || PyList_Append(tensors, tensor) < 0 || !has_shape(tensor, ITEM(slot, 2)))
            return false;
    }
    return true;
}

static bool take_part(PyObject *module, PyObject *digest, PyObject *queue, PyObject *tensors) {
    const PyObject *kind = ITEM(digest, KIND);
    if (!module || (kind != Py_None && kind != (PyObject *)Py_TYPE(module))) return false;
    PyObject *state = PyObject_GetAttr(module, names.dict);
    const bool same = state && has_settings(state, digest) &&
                      has_attributes(module, ITEM(digest, OTHERS)) &&
                      take_children(state, digest, queue) && take_tensors(state, digest, tensors);
    Py_XDECREF(state);
    return same;
}

/* Whether each (class, name, function) still holds. */
static bool has_methods(PyObject *methods) {
    EACH(i, methods) {
        PyObject *entry = ITEM(methods, i);
        PyObject *method = PyObject_GetAttr(ITEM(entry, 0), ITEM(entry, 1));
        const bool same = method == ITEM(entry, 2);
        Py_XDECREF(method);
        if (!same) return false;
    }
    return true;
}

PyObject *native_held(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { ROOT, METHODS, DIGESTS, COUNT };
    if (count != COUNT) return PyErr_Format(PyExc_TypeError, "expected %d arguments", COUNT);
    if (!names._buffers && !((names.dict = PyUnicode_InternFromString("__dict__")) &&
                             INTERN(_modules) && INTERN(_parameters) && INTERN(_buffers)))
        return NULL;
    PyObject *queue = PyList_New(0), *tensors = PyList_New(0);
    bool same =
        queue && tensors && PyList_Append(queue, args[ROOT]) == 0 && has_methods(args[METHODS]);
    EACH(i, args[DIGESTS]) {
        same = same && take_part(PyList_GetItem(queue, i), ITEM(args[DIGESTS], i), queue, tensors);
    }
    Py_XDECREF(queue);
    if (same && !PyErr_Occurred()) return tensors;
    Py_XDECREF(tensors);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyErr_Clear(); /* something is missing, or does not compare */
    return Py_NewRef(Py_None);
}
