/* avkern._native: the C API for Python, on CPython's stable ABI. _native.pyi describes it.
 * A function that returns false or NULL has raised an exception, unless it says otherwise. */
#ifndef AVK_PYTHON_NATIVE_H
#define AVK_PYTHON_NATIVE_H

#include <Python.h>
#include <avkern/avkern.h>
#include <stdbool.h>

/* In place of a CUDA device's ordinal. */
enum { ON_HOST = -1, NOWHERE = -2 };

/* Raises the exception that stands for any status but AVK_OK, with the library's message. */
bool succeeded(avk_status status);

/* Whether a call into Python gave a false value, and not a true one or NULL. Releases it. */
bool is_false(PyObject *result);

/* Reads up to AVK_MAX_RANK integers of a tuple. Returns its whole length, which the library may
 * refuse by the operand's name, or -1 with an exception. */
int read_sizes(PyObject *tuple, int64_t *sizes);
PyObject *tuple_of(const int64_t *sizes, int rank);

/* The context in a capsule from open(). */
avk_context *context_of(PyObject *capsule);

/* As in _native.pyi, with NOWHERE for None and for an exception. */
int locate(PyObject *tensors);

/* Whether it is a Tensor or a Parameter, and of no subclass. Raises nothing. */
bool is_ordinary_tensor(PyObject *object);

/* Reads all of a PyTorch tensor but where it lives; a type that the library lacks is AVK_ABSENT. */
bool read_torch_tensor(PyObject *object, avk_tensor *tensor);

enum { MAX_DESC_BYTES = 4096, MAX_CHOICES = 8 };

typedef struct op_call {
    avk_context *context;
    const avk_op *op;
    int ordinal; /* of its PyTorch tensors */
    avk_call_options options;
    int64_t choices[MAX_CHOICES];
    _Alignas(avk_tensor) char desc[MAX_DESC_BYTES];
} op_call;

/* Reads the op's number, its leading operands and its scalars. The context is left to the caller.
 */
bool begin_call(op_call *call, PyObject *op, int ordinal, PyObject *operands, PyObject *scalars);
bool read_operand(op_call *call, int index, PyObject *object);
avk_tensor *operand_of(op_call *call, int index);
bool finish_call(op_call *call, PyObject *allocate);

PyObject *native_run(PyObject *module, PyObject *args);
PyObject *native_copy(PyObject *module, PyObject *args);
PyObject *native_plan(PyObject *module, PyObject *args);
PyObject *native_output_sizes(PyObject *module, PyObject *args);
PyObject *native_bind_torch(PyObject *module, PyObject *args);
PyObject *native_locate(PyObject *module, PyObject *tensors);
PyObject *native_bind_direct(PyObject *module, PyObject *args);
PyObject *native_call_directly(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *native_held(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *native_view(PyObject *module, PyObject *capsule);
PyObject *native_allocate(PyObject *module, PyObject *args);
PyObject *native_export(PyObject *module, PyObject *args);

#endif
