#include "tests/opencl/mock_loader.h"

#include <string.h>

#include "tests/opencl/functions.h"

mock_settings mock;

static void *loader;
static char broken;

#define REAL(name) CL_OF(loader, name)
#define BROKEN_PLATFORM ((cl_platform_id) & broken)

__attribute__((constructor)) static void load(void) {
    loader = dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL);
    mock.has_loader = loader != NULL;
}

static bool fails(const char *function) {
    if (mock.failing_call == 0) return false;
    if (--mock.failing_call > 0) return false;
    mock.failed = function;
    return true;
}

#define MAY_FAIL                                                                                   \
    if (fails(__func__)) return CL_OUT_OF_RESOURCES
#define MAY_FAIL_TO_CREATE                                                                         \
    if (fails(__func__)) return *error = CL_OUT_OF_HOST_MEMORY, NULL

static void *counted(void *object) {
    mock.references += object != NULL;
    return object;
}

static cl_int answer(const void *value, size_t size, void *to) {
    memcpy(to, value, size);
    return CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    enum { PLATFORM_NOT_FOUND = -1001 };
    if (mock.no_platforms) return PLATFORM_NOT_FOUND;
    if (!mock.broken_platform) return REAL(GetPlatformIDs)(room, platforms, count);
    platforms[0] = BROKEN_PLATFORM;
    if (REAL(GetPlatformIDs)(room - 1, platforms + 1, count)) *count = 0;
    *count += 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *value,
                         size_t *size) {
    if (platform == BROKEN_PLATFORM) return answer("Broken", sizeof "Broken", value);
    return REAL(GetPlatformInfo)(platform, what, room, value, size);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id *devices, cl_uint *count) {
    if (platform == BROKEN_PLATFORM) return CL_OUT_OF_RESOURCES;
    return REAL(GetDeviceIDs)(platform, type, room, devices, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size) {
    MAY_FAIL;
    if (what == CL_DEVICE_OPENCL_C_VERSION && mock.version)
        return answer(mock.version, strlen(mock.version) + 1, value);
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE && mock.buffer_limit)
        return answer(&(cl_ulong){mock.buffer_limit}, sizeof(cl_ulong), value);
    return REAL(GetDeviceInfo)(device, what, room, value, size);
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *error) {
    MAY_FAIL_TO_CREATE;
    return counted(REAL(CreateContext)(properties, count, devices, notify, data, error));
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *error) {
    MAY_FAIL_TO_CREATE;
    return counted(REAL(CreateCommandQueue)(context, device, properties, error));
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                      cl_int *error) {
    MAY_FAIL_TO_CREATE;
    mock.buffers++;
    return counted(REAL(CreateBuffer)(context, flags, bytes, host, error));
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *error) {
    MAY_FAIL_TO_CREATE;
    const char *bad = "__kernel void bad(void) { an_undeclared_name = 1; }";
    return counted(mock.bad_source
                       ? REAL(CreateProgramWithSource)(context, 1, &bad, NULL, error)
                       : REAL(CreateProgramWithSource)(context, count, sources, lengths, error));
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data) {
    MAY_FAIL;
    mock.builds++;
    return REAL(BuildProgram)(program, count, devices, options, notify, data);
}

cl_int clCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *kernels,
                                cl_uint *count) {
    MAY_FAIL;
    const cl_int error = REAL(CreateKernelsInProgram)(program, room, kernels, count);
    if (!error) mock.references += (int)*count;
    return error;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info what, size_t room, void *value,
                                size_t *size) {
    MAY_FAIL;
    if (what == CL_KERNEL_WORK_GROUP_SIZE && mock.kernel_group)
        return answer(&mock.kernel_group, sizeof mock.kernel_group, value);
    return REAL(GetKernelWorkGroupInfo)(kernel, device, what, room, value, size);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *items, const size_t *group,
                              cl_uint waits, const cl_event *events, cl_event *done) {
    MAY_FAIL;
    if (*group > mock.largest_group) mock.largest_group = *group;
    return REAL(EnqueueNDRangeKernel)(queue, kernel, dimensions, offset, items, group, waits,
                                      events, done);
}

#define PASS_ON(name, parameters, ...)                                                             \
    cl_int cl##name parameters {                                                                   \
        MAY_FAIL;                                                                                  \
        return REAL(name)(__VA_ARGS__);                                                            \
    }
#define INFO(name, type)                                                                           \
    PASS_ON(name, (type object, cl_uint what, size_t room, void *value, size_t *size), object,     \
            what, room, value, size)
#define TRANSFER(name, pointer)                                                                    \
    PASS_ON(name,                                                                                  \
            (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes,   \
             pointer host, cl_uint waits, const cl_event *events, cl_event *done),                 \
            queue, buffer, blocks, offset, bytes, host, waits, events, done)
#define RETAIN(name, type)                                                                         \
    cl_int clRetain##name(type object) {                                                           \
        MAY_FAIL;                                                                                  \
        mock.references++;                                                                         \
        return REAL(Retain##name)(object);                                                         \
    }
#define RELEASE(name, type)                                                                        \
    cl_int clRelease##name(type object) {                                                          \
        mock.references--;                                                                         \
        return REAL(Release##name)(object);                                                        \
    }

INFO(GetCommandQueueInfo, cl_command_queue)
INFO(GetContextInfo, cl_context)
INFO(GetKernelInfo, cl_kernel)
INFO(GetMemObjectInfo, cl_mem)
TRANSFER(EnqueueReadBuffer, void *)
TRANSFER(EnqueueWriteBuffer, const void *)
RETAIN(CommandQueue, cl_command_queue)
RETAIN(Context, cl_context)
RELEASE(CommandQueue, cl_command_queue)
RELEASE(Context, cl_context)
RELEASE(Kernel, cl_kernel)
RELEASE(MemObject, cl_mem)
RELEASE(Program, cl_program)
PASS_ON(Finish, (cl_command_queue queue), queue)
PASS_ON(SetKernelArg, (cl_kernel kernel, cl_uint index, size_t size, const void *value), kernel,
        index, size, value)
PASS_ON(GetProgramBuildInfo,
        (cl_program program, cl_device_id device, cl_program_build_info what, size_t room,
         void *value, size_t *size),
        program, device, what, room, value, size)
PASS_ON(EnqueueCopyBuffer,
        (cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
         size_t bytes, cl_uint waits, const cl_event *events, cl_event *done),
        queue, from, to, from_offset, to_offset, bytes, waits, events, done)
