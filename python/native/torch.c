/* Reading PyTorch tensors, which is much of a small call's host time, without PyTorch's C++ ABI:
 * through DLPack's exchange API where PyTorch has it, and otherwise through their attributes. */
#include "native.h"

#include "dlpack.h"

static struct {
    PyObject *tensor_type, *parameter_type;
    PyObject *dtypes;   /* from torch.dtype to avk_dtype */
    PyObject *ordinals; /* from torch.device to its ordinal, or None */
    PyObject *watchers; /* functions that tell whether a tracer, mode or transform is on */
    PyObject *has_storage;
    const dl_exchange *exchange;
    PyObject *data_ptr, *device, *dtype, *is_neg, *_is_zerotensor, *shape,
        *stride; /* the attributes' names */
} torch;

static const dl_exchange *exchange_in(PyObject *capsule) {
    static const char name[] = "dlpack_exchange_api";
    if (!PyCapsule_IsValid(capsule, name)) return NULL;
    const dl_exchange *exchange = PyCapsule_GetPointer(capsule, name);
    return exchange->major == 1 && exchange->describe ? exchange : NULL;
}

#define INTERN(name) (torch.name = PyUnicode_InternFromString(#name))

PyObject *native_bind_torch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *exchange;
    if (!INTERN(data_ptr) || !INTERN(device) || !INTERN(dtype) || !INTERN(is_neg) ||
        !INTERN(_is_zerotensor) || !INTERN(shape) || !INTERN(stride) ||
        !PyArg_ParseTuple(args, "OOOOOOO", &torch.tensor_type, &torch.parameter_type, &torch.dtypes,
                          &torch.ordinals, &torch.watchers, &torch.has_storage, &exchange))
        return NULL;
    Py_INCREF(args); /* which keeps them all alive */
    torch.exchange = exchange_in(exchange);
    return Py_NewRef(Py_None);
}

static PyObject *call_method(PyObject *object, PyObject *name) {
    return PyObject_CallMethodObjArgs(object, name, NULL);
}

/* Declines, with no exception, whatever is out of the ordinary. */
static bool describe(PyObject *object, dl_tensor *tensor) {
    if (!torch.exchange) return false;
    if (torch.exchange->describe(object, tensor) == 0)
        return tensor->strides && tensor->rank <= AVK_MAX_RANK;
    PyErr_Clear();
    return false;
}

bool is_ordinary_tensor(PyObject *object) {
    const PyObject *type = (PyObject *)Py_TYPE(object);
    return type == torch.tensor_type || type == torch.parameter_type;
}

/* NOWHERE, perhaps with an exception, unless it is an ordinary tensor that the library can read. */
static int ordinal_of(PyObject *object) {
    if (!is_ordinary_tensor(object) || !is_false(call_method(object, torch.is_neg))) return NOWHERE;

    dl_tensor tensor;
    if (describe(object, &tensor) && tensor.data &&
        (tensor.device_type == DL_CUDA || tensor.device_type == DL_CPU))
        return tensor.device_type == DL_CUDA ? tensor.device_id : ON_HOST;
    /* The gradient of a step function is zeros that have no memory. */
    if (!is_false(call_method(object, torch._is_zerotensor))) return NOWHERE;
    /* Nor have batched gradients and sparse tensors any. */
    if (is_false(PyObject_CallFunctionObjArgs(torch.has_storage, object, NULL)) || PyErr_Occurred())
        return NOWHERE;
    PyObject *device = PyObject_GetAttr(object, torch.device);
    PyObject *number = device ? PyObject_GetItem(torch.ordinals, device) : NULL;
    const int ordinal = number && number != Py_None ? (int)PyLong_AsLong(number) : NOWHERE;
    Py_XDECREF(device);
    Py_XDECREF(number);
    return ordinal;
}

int locate(PyObject *tensors) {
    const Py_ssize_t watchers = torch.watchers ? PyTuple_Size(torch.watchers) : 0;
    for (Py_ssize_t index = 0; index < watchers; index++)
        if (!is_false(PyObject_CallNoArgs(PyTuple_GetItem(torch.watchers, index)))) return NOWHERE;
    const Py_ssize_t count = PyTuple_Size(tensors);
    int ordinal = count > 0 ? ordinal_of(PyTuple_GetItem(tensors, 0)) : NOWHERE;
    for (Py_ssize_t index = 1; index < count && ordinal != NOWHERE; index++) {
        PyObject *object = PyTuple_GetItem(tensors, index);
        if (object != Py_None && ordinal_of(object) != ordinal) ordinal = NOWHERE;
    }
    return ordinal;
}

PyObject *native_locate(PyObject *Py_UNUSED(module), PyObject *tensors) {
    const int ordinal = locate(tensors);
    if (PyErr_Occurred()) return NULL;
    return ordinal == NOWHERE ? Py_NewRef(Py_None) : PyLong_FromLong(ordinal);
}

static bool read_attributes(PyObject *object, avk_tensor *tensor) {
    PyObject *address = call_method(object, torch.data_ptr);
    PyObject *dtype = address ? PyObject_GetAttr(object, torch.dtype) : NULL;
    PyObject *shape = dtype ? PyObject_GetAttr(object, torch.shape) : NULL;
    PyObject *strides = shape ? call_method(object, torch.stride) : NULL;
    if (strides) {
        PyObject *type = PyDict_GetItem(torch.dtypes, dtype);
        tensor->dtype = type ? (int32_t)PyLong_AsLong(type) : AVK_ABSENT;
        tensor->data = PyLong_AsVoidPtr(address);
        tensor->rank = read_sizes(shape, tensor->shape);
        if (tensor->rank >= 0) read_sizes(strides, tensor->strides);
    }
    Py_XDECREF(address);
    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return !PyErr_Occurred();
}

bool read_torch_tensor(PyObject *object, avk_tensor *tensor) {
    if (!torch.tensor_type || !PyObject_TypeCheck(object, (PyTypeObject *)torch.tensor_type)) {
        PyErr_SetString(PyExc_TypeError, "an operand is neither a view nor a PyTorch tensor");
        return false;
    }
    dl_tensor from;
    if (!describe(object, &from)) return read_attributes(object, tensor);
    tensor->data = (char *)from.data + from.byte_offset;
    tensor->dtype = dl_type_of(&from);
    tensor->rank = from.rank;
    for (int d = 0; d < from.rank; d++) {
        tensor->shape[d] = from.shape[d];
        tensor->strides[d] = from.strides[d];
    }
    return true;
}
