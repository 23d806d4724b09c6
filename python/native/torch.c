/* Reading PyTorch tensors, which is much of a small call's host time, without PyTorch's C++ ABI:
 * through DLPack's exchange API where PyTorch has it, and otherwise through their attributes. */
#include "native.h"

#include "dlpack.h"

static struct {
    PyObject *tensor_type, *parameter_type;
    PyObject *dtypes;   /* from torch.dtype to avk_dtype */
    PyObject *ordinals; /* from torch.device to its ordinal, or None */
    const dl_exchange *exchange;
    PyObject *data_ptr, *device, *dtype, *is_neg, *shape, *stride; /* the attributes' names */
} torch;

static const dl_exchange *exchange_in(PyObject *capsule) {
    static const char name[] = "dlpack_exchange_api";
    if (!PyCapsule_IsValid(capsule, name)) return NULL;
    const dl_exchange *exchange = PyCapsule_GetPointer(capsule, name);
    return exchange->major == 1 && exchange->describe ? exchange : NULL;
}

#define INTERN(name) (torch.name = PyUnicode_InternFromString(#name))

PyObject *native_bind_torch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *tensor_type, *parameter_type, *dtypes, *ordinals, *exchange;
    if (!PyArg_ParseTuple(args, "OOO!OO", &tensor_type, &parameter_type, &PyDict_Type, &dtypes,
                          &ordinals, &exchange) ||
        !INTERN(data_ptr) || !INTERN(device) || !INTERN(dtype) || !INTERN(is_neg) ||
        !INTERN(shape) || !INTERN(stride))
        return NULL;
    torch.tensor_type = Py_NewRef(tensor_type);
    torch.parameter_type = Py_NewRef(parameter_type);
    torch.dtypes = Py_NewRef(dtypes);
    torch.ordinals = Py_NewRef(ordinals);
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

enum { NOWHERE = ON_HOST - 1 };

/* NOWHERE, perhaps with an exception, unless it is an ordinary tensor that the library can read. */
static long ordinal_of(PyObject *object) {
    const PyObject *type = (PyObject *)Py_TYPE(object);
    if (type != torch.tensor_type && type != torch.parameter_type) return NOWHERE;
    PyObject *is_neg = call_method(object, torch.is_neg);
    const bool holds_its_values = is_neg == Py_False;
    Py_XDECREF(is_neg);
    if (!holds_its_values) return NOWHERE;

    dl_tensor tensor;
    if (describe(object, &tensor) &&
        (tensor.device_type == DL_CUDA || tensor.device_type == DL_CPU))
        return tensor.device_type == DL_CUDA ? tensor.device_id : ON_HOST;
    PyObject *device = PyObject_GetAttr(object, torch.device);
    PyObject *number = device ? PyObject_GetItem(torch.ordinals, device) : NULL;
    const long ordinal = number && number != Py_None ? PyLong_AsLong(number) : NOWHERE;
    Py_XDECREF(device);
    Py_XDECREF(number);
    return ordinal;
}

PyObject *native_locate(PyObject *Py_UNUSED(module), PyObject *tensors) {
    const Py_ssize_t count = PyTuple_Size(tensors);
    long ordinal = count > 0 ? ordinal_of(PyTuple_GetItem(tensors, 0)) : NOWHERE;
    for (Py_ssize_t index = 1; index < count && ordinal != NOWHERE; index++) {
        PyObject *object = PyTuple_GetItem(tensors, index);
        if (object != Py_None && ordinal_of(object) != ordinal) ordinal = NOWHERE;
    }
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
