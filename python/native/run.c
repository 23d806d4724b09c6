/* run(): fills in any op's descriptor as the op table lays it out, and makes the call. */
#include "native.h"

#include <string.h>

enum { MAX_DESC_BYTES = 4096 };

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

static bool refuse_type(const avk_op *op, const avk_operand *operand, PyObject *tensor) {
    PyObject *dtype = PyObject_GetAttrString(tensor, "dtype");
    if (dtype)
        PyErr_Format(PyExc_TypeError,
                     "%s: %s is %S, expected float32, float16, bfloat16 or float64", op->name,
                     operand->name, dtype);
    Py_XDECREF(dtype);
    return false;
}

static bool read_operands(const avk_op *op, PyObject *objects, int ordinal, char *desc) {
    const avk_operand *operand;
    for (int index = 0; (operand = avk_operand_at(op, index)); index++) {
        PyObject *object = PyTuple_GetItem(objects, index);
        avk_tensor *tensor = (avk_tensor *)(desc + operand->offset);
        if (!object) return false;
        if (object == Py_None) continue;
        if (PyTuple_Check(object)) {
            if (!read_view(object, tensor)) return false;
            continue;
        }
        if (!read_torch_tensor(object, tensor)) return false;
        if (tensor->dtype == AVK_ABSENT) return refuse_type(op, operand, object);
        place(tensor, ordinal);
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

static avk_status run_without_gil(avk_context *context, const avk_op *op, const void *desc,
                                  const avk_call_options *options) {
    PyThreadState *thread = PyEval_SaveThread();
    const avk_status status = avk_run(context, op, desc, options);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *none_unless(avk_status status) {
    return status == AVK_OK ? Py_NewRef(Py_None) : raise_status(status);
}

/* Most calls need no workspace, so an empty one is offered first, which spares them a query. */
static PyObject *run_in_tensor(avk_context *context, const avk_op *op, const void *desc,
                               avk_call_options options, PyObject *allocate, int ordinal) {
    avk_plan plan = {.size = sizeof plan};
    options.workspace = &plan;
    avk_status status = run_without_gil(context, op, desc, &options);
    if (status != AVK_ERROR_WORKSPACE) return none_unless(status);
    status = avk_query(context, op, desc, &options, &plan);
    if (status != AVK_OK) return raise_status(status);

    PyObject *holder =
        PyObject_CallFunction(allocate, "Ki", (unsigned long long)plan.workspace_size, ordinal);
    PyObject *result = NULL;
    avk_tensor bytes = {0};
    if (holder && read_torch_tensor(holder, &bytes)) {
        options.workspace = bytes.data;
        options.workspace_size = plan.workspace_size;
        result = none_unless(run_without_gil(context, op, desc, &options));
    }
    Py_XDECREF(holder);
    return result;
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
    if (args[ALLOCATE] == Py_None) return none_unless(run_without_gil(context, op, desc, &options));
    return run_in_tensor(context, op, desc, options, args[ALLOCATE], ordinal);
}
