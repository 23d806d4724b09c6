/* Compiles only if the extension's DLPack structs are laid out as the official header's. */
#include <stddef.h>

#include "python/native/dlpack.h"

#if __has_include(<dlpack.h>)
#include <dlpack.h>

#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    _Static_assert(offsetof(ours, field) == offsetof(theirs, their_field) &&                       \
                       sizeof(((ours *)0)->field) == sizeof(((theirs *)0)->their_field),           \
                   #field)

SAME_FIELD(dl_tensor, data, DLTensor, data);
SAME_FIELD(dl_tensor, device_type, DLTensor, device.device_type);
SAME_FIELD(dl_tensor, device_id, DLTensor, device.device_id);
SAME_FIELD(dl_tensor, rank, DLTensor, ndim);
SAME_FIELD(dl_tensor, type_code, DLTensor, dtype.code);
SAME_FIELD(dl_tensor, bits, DLTensor, dtype.bits);
SAME_FIELD(dl_tensor, lanes, DLTensor, dtype.lanes);
SAME_FIELD(dl_tensor, shape, DLTensor, shape);
SAME_FIELD(dl_tensor, strides, DLTensor, strides);
SAME_FIELD(dl_tensor, byte_offset, DLTensor, byte_offset);

SAME_FIELD(dl_managed, tensor, DLManagedTensor, dl_tensor);
SAME_FIELD(dl_managed, manager, DLManagedTensor, manager_ctx);
SAME_FIELD(dl_managed, deleter, DLManagedTensor, deleter);

SAME_FIELD(dl_versioned, major, DLManagedTensorVersioned, version.major);
SAME_FIELD(dl_versioned, minor, DLManagedTensorVersioned, version.minor);
SAME_FIELD(dl_versioned, manager, DLManagedTensorVersioned, manager_ctx);
SAME_FIELD(dl_versioned, deleter, DLManagedTensorVersioned, deleter);
SAME_FIELD(dl_versioned, flags, DLManagedTensorVersioned, flags);
SAME_FIELD(dl_versioned, tensor, DLManagedTensorVersioned, dl_tensor);

SAME_FIELD(dl_exchange, major, DLPackExchangeAPI, header.version.major);
SAME_FIELD(dl_exchange, previous, DLPackExchangeAPI, header.prev_api);
SAME_FIELD(dl_exchange, describe, DLPackExchangeAPI, dltensor_from_py_object_no_sync);

#define SAME_VALUE(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)

SAME_VALUE(DL_CPU, kDLCPU);
SAME_VALUE(DL_CUDA, kDLCUDA);
SAME_VALUE(DL_CUDA_HOST, kDLCUDAHost);
SAME_VALUE(DL_CUDA_MANAGED, kDLCUDAManaged);
SAME_VALUE(DL_FLOAT, kDLFloat);
SAME_VALUE(DL_BFLOAT, kDLBfloat);
SAME_VALUE(1, DLPACK_MAJOR_VERSION);
#endif
