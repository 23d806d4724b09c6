/* The commonest call, made without returning to Python: one output, no gradient, and ordinary
 * tensors on the current CUDA device. Many kernels take about ten microseconds, and each step in
 * Python adds one of host time. Anything else is declined, and left to avkern.torch. */
#include "native.h"

#include <string.h>

static struct {
    PyObject *is_grad_enabled, *current_device, *current_stream, *context_at;
    PyObject *empty_strided, *empty_like, *workspace;
    PyObject *dtype, *requires_grad; /* the attributes' names */
} hooks;

PyObject *native_bind_direct(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!(hooks.dtype = PyUnicode_InternFromString("dtype")) ||
        !(hooks.requires_grad = PyUnicode_InternFromString("requires_grad")) ||
        !PyArg_ParseTuple(args, "OOOOOOO", &hooks.is_grad_enabled, &hooks.current_device,
                          &hooks.current_stream, &hooks.context_at, &hooks.empty_strided,
                          &hooks.empty_like, &hooks.workspace))
        return NULL;
    Py_INCREF(args); /* which keeps the hooks alive */
    return Py_NewRef(Py_None);
}

static bool needs_gradient(PyObject *inputs) {
    if (is_false(PyObject_CallNoArgs(hooks.is_grad_enabled))) return false;
    for (Py_ssize_t index = 0; !PyErr_Occurred() && index < PyTuple_Size(inputs); index++) {
        PyObject *input = PyTuple_GetItem(inputs, index);
        if (input != Py_None && !is_false(PyObject_GetAttr(input, hooks.requires_grad)))
            return true;
    }
    return PyErr_Occurred() != NULL;
}

static bool is_current(int ordinal) {
    PyObject *current = PyObject_CallNoArgs(hooks.current_device);
    const bool same = current && PyLong_AsLong(current) == ordinal;
    Py_XDECREF(current);
    return same;
}

static bool find_context_and_stream(op_call *call) {
    PyObject *ordinal = PyLong_FromLong(call->ordinal);
    PyObject *capsule =
        ordinal ? PyObject_CallFunctionObjArgs(hooks.context_at, ordinal, NULL) : NULL;
    call->context = capsule ? context_of(capsule) : NULL;
    PyObject *stream =
        call->context ? PyObject_CallFunctionObjArgs(hooks.current_stream, ordinal, NULL) : NULL;
    if (stream) call->options.stream = PyLong_AsVoidPtr(stream);
    Py_XDECREF(ordinal);
    Py_XDECREF(capsule);
    Py_XDECREF(stream);
    return !PyErr_Occurred();
}

/* A module's weights, such as [1, C, 1], become vectors. False unless they have the data's type. */
static bool take_as_vectors(op_call *call, int count) {
    for (int index = 1; index < count; index++) {
        avk_tensor *weight = operand_of(call, index);
        if (weight->dtype == AVK_ABSENT) continue;
        if (weight->dtype != operand_of(call, 0)->dtype || weight->rank > AVK_MAX_RANK)
            return false;
        int rank = 0;
        for (int d = 0; d < weight->rank; d++) {
            if (weight->shape[d] == 1) continue;
            weight->shape[rank] = weight->shape[d];
            weight->strides[rank++] = weight->strides[d];
        }
        weight->rank = rank;
    }
    return true;
}

static PyObject *allocate(op_call *call, PyObject *inputs, bool keeps_order) {
    avk_output_shape shape = {.size = sizeof shape};
    if (!succeeded(avk_query_shape(call->op, call->desc, call->choices, (int)PyTuple_Size(inputs),
                                   &shape)))
        return NULL;
    PyObject *like = PyTuple_GetItem(inputs, shape.like);
    const avk_tensor dense = avk_host_tensor(NULL, AVK_FLOAT32, shape.rank, shape.sizes);
    const int64_t *strides = operand_of(call, shape.like)->strides;
    if (keeps_order && memcmp(strides, dense.strides, sizeof *strides * (size_t)dense.rank) != 0)
        return PyObject_CallFunctionObjArgs(hooks.empty_like, like, NULL);
    return PyObject_CallFunction(hooks.empty_strided, "NNN", tuple_of(dense.shape, dense.rank),
                                 tuple_of(dense.strides, dense.rank),
                                 PyObject_GetAttr(like, hooks.dtype));
}

PyObject *native_call_directly(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    enum { OP, KEEPS_ORDER, INPUTS, SCALARS, HAS_WEIGHTS, COUNT };
    if (count != COUNT) return PyErr_Format(PyExc_TypeError, "expected %d arguments", COUNT);
    PyObject *inputs = args[INPUTS];
    const int ordinal = hooks.workspace ? locate(inputs) : NOWHERE;
    if (ordinal < 0 || needs_gradient(inputs) || !is_current(ordinal))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);

    const bool has_weights = args[HAS_WEIGHTS] == Py_True;
    op_call call;
    PyObject *result = NULL;
    if (begin_call(&call, args[OP], ordinal, inputs, args[SCALARS]) &&
        (!has_weights || take_as_vectors(&call, (int)PyTuple_Size(inputs))) &&
        find_context_and_stream(&call))
        result = allocate(&call, inputs, args[KEEPS_ORDER] == Py_True);
    if (result && read_operand(&call, (int)PyTuple_Size(inputs), result) &&
        finish_call(&call, hooks.workspace))
        return result;
    Py_XDECREF(result);
    /* Autocast may yet mend the types, and a module has its own code for any other call. */
    if (PyErr_Occurred() &&
        !PyErr_ExceptionMatches(has_weights ? PyExc_Exception : PyExc_TypeError))
        return NULL;
    PyErr_Clear();
    return Py_NewRef(Py_None);
}
