/* avkern._native: the C API for Python, on CPython's stable ABI. _native.pyi describes it. */
#ifndef AVK_PYTHON_NATIVE_H
#define AVK_PYTHON_NATIVE_H

#include <Python.h>
#include <avkern/avkern.h>
#include <stdbool.h>

/* In place of a CUDA device's ordinal. */
enum { ON_HOST = -1 };

/* Raises the exception that stands for `status`, with the library's message. Returns NULL. */
PyObject *raise_status(avk_status status);

/* The context in a capsule from open(); NULL, with an exception, for anything else. */
avk_context *context_of(PyObject *capsule);

/* Reads up to AVK_MAX_RANK integers of a tuple. Returns its whole length, which the library may
 * refuse by the operand's name, or -1 with an exception. */
int read_sizes(PyObject *tuple, int64_t *sizes);

/* Reads all of a PyTorch tensor but where it lives; a type that the library lacks is AVK_ABSENT.
 * Returns false with an exception. */
bool read_torch_tensor(PyObject *object, avk_tensor *tensor);

PyObject *native_run(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *native_bind_torch(PyObject *module, PyObject *args);
PyObject *native_locate(PyObject *module, PyObject *tensors);
PyObject *native_view(PyObject *module, PyObject *capsule);
PyObject *native_allocate(PyObject *module, PyObject *args);
PyObject *native_export(PyObject *module, PyObject *owner);

#endif
