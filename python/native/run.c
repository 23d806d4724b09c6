/* Filling in any op's descriptor as the op table lays it out, and making the call. */
#include "native.h"

#include <string.h>

avk_tensor *operand_of(op_call *call, int index) {
    return (avk_tensor *)(call->desc + avk_operand_at(call->op, index)->offset);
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

bool read_operand(op_call *call, int index, PyObject *object) {
    const avk_operand *operand = avk_operand_at(call->op, index);
    if (!operand) {
        PyErr_Format(PyExc_ValueError, "%s has only %d operands", call->op->name, index);
        return false;
    }
    if (object == Py_None) return true;
    avk_tensor *tensor = (avk_tensor *)(call->desc + operand->offset);
    if (PyTuple_Check(object)) return read_view(object, tensor);
    if (!read_torch_tensor(object, tensor)) return false;
    place(tensor, call->ordinal);
    return tensor->dtype != AVK_ABSENT || refuse_type(call->op, operand, object);
}

static bool read_number(const op_call *call, const char *name, PyObject *object, bool is_integer,
                        void *to) {
    if (!object) return false;
    if (is_integer)
        *(int64_t *)to = PyLong_AsLongLong(object);
    else
        *(double *)to = PyFloat_AsDouble(object);
    if (!PyErr_Occurred()) return true;
    PyObject *type =
        PyErr_ExceptionMatches(PyExc_OverflowError) ? PyExc_ValueError : PyExc_TypeError;
    PyErr_Clear();
    PyErr_Format(type, "%s: %s is %R, expected %s", call->op->name, name, object,
                 is_integer ? "a 64-bit integer" : "a number");
    return false;
}

/* The descriptor's scalars, and then the choices. */
static bool read_scalars(op_call *call, PyObject *objects) {
    Py_ssize_t at = 0;
    const avk_scalar *scalar;
    for (int index = 0; (scalar = avk_scalar_at(call->op, index)); index++)
        if (!read_number(call, scalar->name, PyTuple_GetItem(objects, at++), scalar->is_integer,
                         call->desc + scalar->offset))
            return false;
    const avk_choice *choice;
    for (int index = 0; index < MAX_CHOICES && (choice = avk_choice_at(call->op, index)); index++)
        if (!read_number(call, choice->name, PyTuple_GetItem(objects, at++), true,
                         &call->choices[index]))
            return false;
    return true;
}

bool begin_call(op_call *call, PyObject *op, int ordinal, PyObject *operands, PyObject *scalars) {
    call->op = avk_op_at((int)PyLong_AsLong(op));
    if (!call->op || call->op->desc_size > sizeof call->desc) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "the extension cannot call op %R", op);
        return false;
    }
    call->ordinal = ordinal;
    call->options = (avk_call_options){.size = sizeof call->options};
    memset(call->desc, 0, call->op->desc_size);
    memcpy(call->desc, &call->op->desc_size, sizeof call->op->desc_size);
    const Py_ssize_t count = PyTuple_Size(operands);
    for (int index = 0; index < count; index++)
        if (!read_operand(call, index, PyTuple_GetItem(operands, index))) return false;
    return count >= 0 && read_scalars(call, scalars);
}

static avk_status run_without_gil(const op_call *call) {
    PyThreadState *thread = PyEval_SaveThread();
    const avk_status status = avk_run(call->context, call->op, call->desc, &call->options);
    PyEval_RestoreThread(thread);
    return status;
}

bool finish_call(op_call *call, PyObject *allocate) {
    /* Most calls need no workspace, so an empty one is offered first, which spares them a query. */
    if (allocate != Py_None) call->options.workspace = call;
    const avk_status status = run_without_gil(call);
    if (status != AVK_ERROR_WORKSPACE) return succeeded(status);

    avk_plan plan = {.size = sizeof plan};
    if (!succeeded(avk_query(call->context, call->op, call->desc, &call->options, &plan)))
        return false;
    PyObject *holder = PyObject_CallFunction(
        allocate, "Ki", (unsigned long long)plan.workspace_size, call->ordinal);
    avk_tensor bytes = {0};
    bool done = holder && read_torch_tensor(holder, &bytes);
    call->options.workspace = bytes.data;
    call->options.workspace_size = plan.workspace_size;
    done = done && succeeded(run_without_gil(call));
    Py_XDECREF(holder);
    return done;
}

PyObject *native_output_sizes(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *op, *inputs, *scalars;
    int operand;
    op_call call;
    avk_output_shape shape = {.size = sizeof shape};
    if (!PyArg_ParseTuple(args, "OiOO", &op, &operand, &inputs, &scalars) ||
        !begin_call(&call, op, ON_HOST, inputs, scalars) ||
        !succeeded(avk_query_shape(call.op, call.desc, call.choices, operand, &shape)))
        return NULL;
    return tuple_of(shape.sizes, shape.rank);
}

PyObject *native_copy(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *target, *source;
    avk_tensor to = {0}, from = {0};
    if (!PyArg_ParseTuple(args, "OOO", &capsule, &target, &source)) return NULL;
    avk_context *context = context_of(capsule);
    return context && read_view(target, &to) && read_view(source, &from) &&
                   succeeded(avk_copy(context, &to, &from, NULL))
               ? Py_NewRef(Py_None)
               : NULL;
}

PyObject *native_plan(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *op, *operands, *scalars;
    int ordinal;
    const char *kernel = NULL;
    op_call call;
    avk_plan plan = {.size = sizeof plan};
    if (!PyArg_ParseTuple(args, "OOOOi|z", &capsule, &op, &operands, &scalars, &ordinal, &kernel) ||
        !(call.context = context_of(capsule)) || !begin_call(&call, op, ordinal, operands, scalars))
        return NULL;
    call.options.kernel = kernel;
    if (!succeeded(avk_query(call.context, call.op, call.desc, &call.options, &plan))) return NULL;
    return Py_BuildValue("sK", plan.kernel, (unsigned long long)plan.copied_bytes);
}

PyObject *native_run(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *op, *operands, *scalars, *stream, *allocate;
    int ordinal, threads;
    const char *kernel = NULL;
    op_call call;
    if (!PyArg_ParseTuple(args, "OOOOiOiO|z", &capsule, &op, &operands, &scalars, &ordinal, &stream,
                          &threads, &allocate, &kernel) ||
        !(call.context = context_of(capsule)) || !begin_call(&call, op, ordinal, operands, scalars))
        return NULL;
    call.options.stream = PyLong_AsVoidPtr(stream);
    call.options.threads = threads;
    call.options.kernel = kernel;
    return !PyErr_Occurred() && finish_call(&call, allocate) ? Py_NewRef(Py_None) : NULL;
}
