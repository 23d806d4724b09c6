/* DLPack: reading other libraries' arrays, and memory of the library's own for their results. */
#include "native.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "dlpack.h"

static const char plain_name[] = "dltensor", versioned_name[] = "dltensor_versioned",
                  owner_name[] = "avkern.memory";

static const dl_tensor *tensor_in(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, versioned_name))
        return PyCapsule_GetPointer(capsule, plain_name);
    const dl_versioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
    if (versioned->major == 1) return &versioned->tensor;
    PyErr_Format(PyExc_BufferError, "DLPack %u is newer than this build", versioned->major);
    return NULL;
}

/* The capsule is not consumed: it keeps the memory alive, and releases it when it goes. */
PyObject *native_view(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_tensor *from = tensor_in(capsule);
    if (!from) return NULL;
    const bool on_cuda = from->device_type == DL_CUDA || from->device_type == DL_CUDA_MANAGED;
    if (!on_cuda && from->device_type != DL_CPU && from->device_type != DL_CUDA_HOST)
        return PyErr_Format(PyExc_BufferError, "DLPack's device type %d is neither host nor CUDA",
                            from->device_type);
    if (from->rank < 0 || from->rank > AVK_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "an array has rank %d, expected 0 to %d", from->rank,
                            AVK_MAX_RANK);
    const avk_tensor dense = avk_host_tensor(NULL, AVK_FLOAT32, from->rank, from->shape);
    return Py_BuildValue("KiiNN", (unsigned long long)(uintptr_t)from->data + from->byte_offset,
                         on_cuda ? from->device_id : ON_HOST, (int)dl_type_of(from),
                         tuple_of(from->shape, from->rank),
                         tuple_of(from->strides ? from->strides : dense.strides, from->rank));
}

/* A result, shared by its owner and by each export. Consumers let go from any thread. */
typedef struct result {
    dl_managed managed;
    dl_versioned versioned;
    avk_context *context;
    avk_tensor tensor;
    atomic_int holders;
} result;

static void let_go(result *self) {
    if (atomic_fetch_sub(&self->holders, 1) > 1) return;
    avk_free(self->context, &self->tensor);
    free(self);
}

static void delete_managed(dl_managed *managed) {
    let_go(managed->manager);
}

static void delete_versioned(dl_versioned *versioned) {
    let_go(versioned->manager);
}

/* A consumer renames the capsule that it takes over. */
static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    void *held = PyCapsule_GetPointer(capsule, name);
    if (name == plain_name || name == owner_name) delete_managed(held);
    if (name == versioned_name) delete_versioned(held);
}

static PyObject *hold(result *self, const char *name) {
    atomic_fetch_add(&self->holders, 1);
    void *held = name == versioned_name ? (void *)&self->versioned : &self->managed;
    PyObject *capsule = PyCapsule_New(held, name, destroy_capsule);
    if (!capsule) let_go(self);
    return capsule;
}

PyObject *native_allocate(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *sizes;
    int type;
    int64_t shape[AVK_MAX_RANK];
    if (!PyArg_ParseTuple(args, "OiO", &capsule, &type, &sizes)) return NULL;
    avk_context *context = context_of(capsule);
    const int rank = context ? read_sizes(sizes, shape) : -1;
    if (rank < 0) return NULL;
    result *self = calloc(1, sizeof *self);
    if (!self) return PyErr_NoMemory();
    avk_tensor *tensor = &self->tensor;
    if (!succeeded(avk_alloc(context, (avk_dtype)type, rank, shape, tensor))) {
        free(self);
        return NULL;
    }
    self->context = context;
    self->managed = (dl_managed){
        .tensor = {.data = tensor->data,
                   .device_type = tensor->memory == AVK_MEMORY_CUDA ? DL_CUDA : DL_CPU,
                   .device_id = tensor->device,
                   .rank = rank,
                   .type_code = dl_code_of((avk_dtype)type),
                   .bits = (uint8_t)(8 * avk_dtype_size((avk_dtype)type)),
                   .lanes = 1,
                   .shape = tensor->shape,
                   .strides = tensor->strides},
        .manager = self,
        .deleter = delete_managed,
    };
    /* With no flag, it is writable. */
    self->versioned = (dl_versioned){
        .major = 1, .manager = self, .deleter = delete_versioned, .tensor = self->managed.tensor};
    return hold(self, owner_name);
}

PyObject *native_export(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *owner;
    int is_versioned;
    if (!PyArg_ParseTuple(args, "Op", &owner, &is_versioned)) return NULL;
    const dl_managed *managed = PyCapsule_GetPointer(owner, owner_name);
    return managed ? hold(managed->manager, is_versioned ? versioned_name : plain_name) : NULL;
}
