/* run(): fills in any op's descriptor as the op table lays it out, and makes the call.
 *
 * PyTorch tensors are read here, through their Python attributes, because that is most of a small
 * call's host time and needs nothing of PyTorch's C++ ABI. Other arrays arrive as views. */
#include "native.h"

#include <string.h>

enum { MAX_DESC_BYTES = 4096 };

static PyObject *torch_types; /* from torch.dtype to avk_dtype */
static PyObject *name_data_ptr, *name_dtype, *name_shape, *name_stride;

bool init_run(PyObject *module) {
    return (name_data_ptr = PyUnicode_InternFromString("data_ptr")) &&
           (name_dtype = PyUnicode_InternFromString("dtype")) &&
           (name_shape = PyUnicode_InternFromString("shape")) &&
           (name_stride = PyUnicode_InternFromString("stride")) && (torch_types = PyDict_New()) &&
           PyModule_AddObjectRef(module, "torch_types", torch_types) == 0;
}

/* A longer tuple keeps its length, for the library to refuse by the operand's name. */
int read_sizes(PyObject *tuple, int64_t *sizes) {
    const Py_ssize_t rank = tuple ? PyTuple_Size(tuple) : -1;
    for (Py_ssize_t d = 0; d < rank && d < AVK_MAX_RANK; d++) {
        sizes[d] = PyLong_AsLongLong(PyTuple_GetItem(tuple, d));
        if (sizes[d] == -1 && PyErr_Occurred()) return -1;
    }
    return (int)rank;
}

static void place(avk_tensor *tensor, int ordinal) {
    tensor->memory = ordinal == ON_HOST ? AVK_MEMORY_HOST : AVK_MEMORY_CUDA;
    tensor->device = ordinal == ON_HOST ? 0 : ordinal;
}

static bool read_view(PyObject *view, avk_tensor *tensor) {
    PyObject *address, *shape, *strides;
    int ordinal;
    if (!PyArg_ParseTuple(view, "OiiOO", &address, &ordinal, &tensor->dtype, &shape, &strides))
        return false;
    place(tensor, ordinal);
    tensor->data = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred() && (tensor->rank = read_sizes(shape, tensor->shape)) >= 0 &&
           read_sizes(strides, tensor->strides) >= 0;
}

static bool read_address(PyObject *object, void **address) {
    PyObject *number = PyObject_CallMethodObjArgs(object, name_data_ptr, NULL);
    if (!number) return false;
    *address = PyLong_AsVoidPtr(number);
    Py_DECREF(number);
    return *address || !PyErr_Occurred();
}

static bool read_type(const avk_op *op, const avk_operand *operand, PyObject *object,
                      avk_tensor *tensor) {
    PyObject *dtype = PyObject_GetAttr(object, name_dtype);
    if (!dtype) return false;
    PyObject *type = PyDict_GetItem(torch_types, dtype);
    if (type)
        tensor->dtype = (int32_t)PyLong_AsLong(type);
    else
        PyErr_Format(PyExc_TypeError,
                     "%s: %s is %S, expected float32, float16, bfloat16 or float64", op->name,
                     operand->name, dtype);
    Py_DECREF(dtype);
    return type != NULL;
}

static bool read_layout(PyObject *object, avk_tensor *tensor) {
    PyObject *shape = PyObject_GetAttr(object, name_shape);
    tensor->rank = read_sizes(shape, tensor->shape);
    Py_XDECREF(shape);
    if (tensor->rank < 0) return false;
    PyObject *strides = PyObject_CallMethodObjArgs(object, name_stride, NULL);
    const int rank = read_sizes(strides, tensor->strides);
    Py_XDECREF(strides);
    return rank >= 0;
}

static bool read_operands(const avk_op *op, PyObject *objects, int ordinal, char *desc) {
    const avk_operand *operand;
    for (int index = 0; (operand = avk_operand_at(op, index)); index++) {
        PyObject *object = PyTuple_GetItem(objects, index);
        avk_tensor *tensor = (avk_tensor *)(desc + operand->offset);
        if (!object) return false;
        if (object == Py_None) continue;
        place(tensor, ordinal);
        const bool read = PyTuple_Check(object) ? read_view(object, tensor)
                                                : read_type(op, operand, object, tensor) &&
                                                      read_address(object, &tensor->data) &&
                                                      read_layout(object, tensor);
        if (!read) return false;
    }
    return true;
}

static bool read_scalars(const avk_op *op, PyObject *objects, char *desc) {
    const avk_scalar *scalar;
    for (int index = 0; (scalar = avk_scalar_at(op, index)); index++) {
        PyObject *object = PyTuple_GetItem(objects, index);
        if (!object) return false;
        if (scalar->is_integer)
            *(int64_t *)(desc + scalar->offset) = PyLong_AsLongLong(object);
        else
            *(double *)(desc + scalar->offset) = PyFloat_AsDouble(object);
        if (!PyErr_Occurred()) continue;
        PyObject *type =
            PyErr_ExceptionMatches(PyExc_OverflowError) ? PyExc_ValueError : PyExc_TypeError;
        PyErr_Clear();
        PyErr_Format(type, "%s: %s is %R, expected %s", op->name, scalar->name, object,
                     scalar->is_integer ? "a 64-bit integer" : "a number");
        return false;
    }
    return true;
}

/* Returns the tensor that holds the call's workspace, or None where it needs none. */
static PyObject *find_workspace(avk_context *context, const avk_op *op, const void *desc,
                                PyObject *allocate, int ordinal, avk_call_options *options) {
    avk_plan plan = {.size = sizeof plan};
    const avk_status status = avk_query(context, op, desc, options, &plan);
    if (status != AVK_OK) return raise_status(status);
    if (!plan.workspace_size) return Py_NewRef(Py_None);
    options->workspace_size = plan.workspace_size;
    PyObject *tensor =
        PyObject_CallFunction(allocate, "Ki", (unsigned long long)plan.workspace_size, ordinal);
    if (tensor && !read_address(tensor, &options->workspace)) Py_CLEAR(tensor);
    return tensor;
}

PyObject *native_run(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { CONTEXT, OP, OPERANDS, SCALARS, ORDINAL, STREAM, THREADS, ALLOCATE, COUNT };
    if (count != COUNT) return PyErr_Format(PyExc_TypeError, "run takes %d arguments", COUNT);
    avk_context *context = context_of(args[CONTEXT]);
    if (!context) return NULL;
    const avk_op *op = avk_op_at((int)PyLong_AsLong(args[OP]));
    const int ordinal = (int)PyLong_AsLong(args[ORDINAL]);
    avk_call_options options = {.size = sizeof options,
                                .stream = PyLong_AsVoidPtr(args[STREAM]),
                                .threads = PyLong_AsLong(args[THREADS])};
    if (PyErr_Occurred()) return NULL;
    if (!op || op->desc_size > MAX_DESC_BYTES)
        return PyErr_Format(PyExc_ValueError, "run cannot call op %R", args[OP]);

    _Alignas(avk_tensor) char desc[MAX_DESC_BYTES];
    memset(desc, 0, op->desc_size);
    memcpy(desc, &op->desc_size, sizeof op->desc_size);
    if (!read_operands(op, args[OPERANDS], ordinal, desc) || !read_scalars(op, args[SCALARS], desc))
        return NULL;
    PyObject *workspace =
        args[ALLOCATE] == Py_None
            ? Py_NewRef(Py_None)
            : find_workspace(context, op, desc, args[ALLOCATE], ordinal, &options);
    if (!workspace) return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    const avk_status status = avk_run(context, op, desc, &options);
    PyEval_RestoreThread(thread);
    Py_DECREF(workspace);
    return status == AVK_OK ? Py_NewRef(Py_None) : raise_status(status);
}
