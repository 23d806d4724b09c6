/* The module itself: devices, contexts and the op table. */
#include "native.h"

static const char context_name[] = "avkern.context";

avk_context *context_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, context_name);
}

/* Takes over `item`, which is NULL if making it failed. A failure frees the list. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe(const avk_device_info *info) {
    /* %s replaces bytes that are not UTF-8, which a driver's text may hold. */
    return Py_BuildValue("sNNNN", info->name, PyUnicode_FromFormat("%s", info->description),
                         PyBool_FromLong(info->available), PyBool_FromLong(info->is_gpu),
                         PyUnicode_FromFormat("%s", info->reason));
}

static PyObject *native_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *list = PyList_New(0);
    avk_device_info info = {.size = sizeof info};
    for (int index = 0; list && avk_device_at(index, &info) == AVK_OK; index++)
        append(&list, describe(&info));
    return list;
}

/* Contexts are never closed: memory from allocate() may outlive the interpreter's last frame. */
static PyObject *native_open(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    avk_context *context;
    avk_device_info info = {.size = sizeof info};
    PyThreadState *thread = PyEval_SaveThread();
    avk_status status = avk_open(name, &context);
    PyEval_RestoreThread(thread);
    if (status == AVK_OK) status = avk_context_device(context, &info);
    if (!succeeded(status)) return NULL;
    return Py_BuildValue("NN", PyCapsule_New(context, context_name, NULL), describe(&info));
}

static PyObject *native_wait(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *number;
    if (!PyArg_ParseTuple(args, "OO", &capsule, &number)) return NULL;
    avk_context *context = context_of(capsule);
    void *stream = context ? PyLong_AsVoidPtr(number) : NULL;
    if (PyErr_Occurred()) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const avk_status status = avk_wait(context, stream);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *native_kernels(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    int op;
    const avk_context *context =
        PyArg_ParseTuple(args, "Oi", &capsule, &op) ? context_of(capsule) : NULL;
    PyObject *list = context ? PyList_New(0) : NULL;
    const char *name;
    for (int index = 0; list && (name = avk_kernel_name(context, avk_op_at(op), index)); index++)
        append(&list, PyUnicode_FromString(name));
    return list;
}

static PyObject *list_operands(const avk_op *op) {
    PyObject *list = PyList_New(0);
    const avk_operand *operand;
    for (int index = 0; list && (operand = avk_operand_at(op, index)); index++)
        append(&list, Py_BuildValue("ssNNLzN", operand->name, operand->shape,
                                    PyBool_FromLong(operand->is_output),
                                    PyBool_FromLong(operand->is_optional),
                                    (long long)operand->type_rule, operand->gradient_of,
                                    PyBool_FromLong(operand->offset >= op->first_desc_size)));
    return list;
}

static PyObject *list_scalars(const avk_op *op) {
    PyObject *list = PyList_New(0);
    const avk_scalar *scalar;
    for (int index = 0; list && (scalar = avk_scalar_at(op, index)); index++)
        append(&list, Py_BuildValue("sNN", scalar->name, PyBool_FromLong(scalar->is_integer != 0),
                                    PyBool_FromLong(scalar->offset >= op->first_desc_size)));
    return list;
}

static PyObject *list_choices(const avk_op *op) {
    PyObject *list = PyList_New(0);
    const avk_choice *choice;
    for (int index = 0; list && (choice = avk_choice_at(op, index)); index++)
        append(&list,
               Py_BuildValue("sLL", choice->name, (long long)choice->min, (long long)choice->max));
    return list;
}

static PyObject *list_sources(const avk_output_shape *shape) {
    PyObject *list = PyList_New(0);
    for (int d = 0; list && d < shape->rank; d++)
        append(&list, Py_BuildValue("iii", shape->from_operand[d], shape->from_dimension[d],
                                    shape->from_choice[d]));
    return list;
}

static PyObject *list_outputs(const avk_op *op) {
    PyObject *list = PyList_New(0);
    avk_output_shape shape = {.size = sizeof shape};
    for (int index = 0; list && avk_operand_at(op, index); index++)
        if (avk_operand_at(op, index)->is_output)
            append(&list, succeeded(avk_query_shape(op, NULL, NULL, index, &shape))
                              ? Py_BuildValue("iiN", index, shape.like, list_sources(&shape))
                              : NULL);
    return list;
}

static PyObject *native_table(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *list = PyList_New(0);
    const avk_op *op;
    for (int index = 0; list && (op = avk_op_at(index)); index++)
        append(&list, Py_BuildValue("sNNNN", op->name, list_operands(op), list_scalars(op),
                                    list_choices(op), list_outputs(op)));
    return list;
}

static PyObject *list_types(void) {
    PyObject *list = PyList_New(0);
    for (avk_dtype type = AVK_FLOAT32; list && avk_dtype_size(type); type++)
        append(&list, Py_BuildValue("si", avk_dtype_name(type), (int)type));
    return list;
}

static PyMethodDef methods[] = {
    {"devices", native_devices, METH_NOARGS, NULL},
    {"open", native_open, METH_VARARGS, NULL},
    {"wait", native_wait, METH_VARARGS, NULL},
    {"table", native_table, METH_NOARGS, NULL},
    {"output_sizes", native_output_sizes, METH_VARARGS, NULL},
    {"kernels", native_kernels, METH_VARARGS, NULL},
    {"copy", native_copy, METH_VARARGS, NULL},
    {"plan", native_plan, METH_VARARGS, NULL},
    {"run", native_run, METH_VARARGS, NULL},
    {"bind_torch", native_bind_torch, METH_VARARGS, NULL},
    {"locate", native_locate, METH_O, NULL},
    {"bind_direct", native_bind_direct, METH_VARARGS, NULL},
    {"call_directly", (PyCFunction)(void (*)(void))native_call_directly, METH_FASTCALL, NULL},
    {"held", (PyCFunction)(void (*)(void))native_held, METH_FASTCALL, NULL},
    {"view", native_view, METH_O, NULL},
    {"allocate", native_allocate, METH_VARARGS, NULL},
    {"export", native_export, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "avkern._native", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition), *types = list_types();
    if (!module || !types || PyModule_AddObjectRef(module, "types", types) < 0 ||
        PyModule_AddStringConstant(module, "version", avk_version()) < 0)
        Py_CLEAR(module);
    Py_XDECREF(types);
    return module;
}
