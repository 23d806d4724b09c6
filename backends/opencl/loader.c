#include "backends/opencl/loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_ENTRIES = 64, TEXT_SIZE = 1024 };

avk_cl_functions avk_cl;

static const char *load_failure;
static bool tried_loading;
static int loaders_fork_depth;

static void load(void) {
    tried_loading = true;
    loaders_fork_depth = avk_fork_depth();
    void *library = avk_load_library(AVK_CL_LOADER);
    if (!library) {
        load_failure = "no OpenCL loader (" AVK_CL_LOADER ") was found";
        return;
    }
#define LOAD(name)                                                                                 \
    if (!avk_load_symbol(library, "cl" #name, (void *)&avk_cl.name))                               \
        load_failure = "the OpenCL loader (" AVK_CL_LOADER ") lacks cl" #name;
    AVK_FOR_EACH_CL_FUNCTION(LOAD)
}

bool avk_cl_lost_to_fork(void) {
    return tried_loading && avk_fork_depth() != loaders_fork_depth;
}

/* Why OpenCL cannot be used; NULL if it can. */
static const char *obstacle(void) {
    static avk_once_flag once = AVK_ONCE_INIT;
    avk_once(&once, load);
    if (load_failure) return load_failure;
    return avk_cl_lost_to_fork() ? "OpenCL does not survive a fork" : NULL;
}

avk_status avk_cl_load(void) {
    const char *reason = obstacle();
    return reason ? avk_fail(AVK_ERROR_NO_DEVICE, "%s", reason) : AVK_OK;
}

static const char *error_name(cl_int error) {
#define NAME(error) [-(error)] = #error
    static const char *const names[] = {
        NAME(CL_DEVICE_NOT_FOUND),       NAME(CL_DEVICE_NOT_AVAILABLE),
        NAME(CL_COMPILER_NOT_AVAILABLE), NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        NAME(CL_OUT_OF_RESOURCES),       NAME(CL_OUT_OF_HOST_MEMORY),
        NAME(CL_BUILD_PROGRAM_FAILURE),  NAME(CL_INVALID_VALUE),
        NAME(CL_INVALID_PLATFORM),       NAME(CL_INVALID_DEVICE),
        NAME(CL_INVALID_CONTEXT),        NAME(CL_INVALID_COMMAND_QUEUE),
        NAME(CL_INVALID_MEM_OBJECT),     NAME(CL_INVALID_BUILD_OPTIONS),
        NAME(CL_INVALID_KERNEL_ARGS),    NAME(CL_INVALID_WORK_GROUP_SIZE),
        NAME(CL_INVALID_OPERATION),      NAME(CL_INVALID_BUFFER_SIZE),
    };
    const bool known = error < 0 && error > -(cl_int)(sizeof names / sizeof *names);
    return known && names[-error] ? names[-error] : "OpenCL error";
}

avk_status avk_cl_status(cl_int error, const char *action) {
    if (error == CL_SUCCESS) return AVK_OK;
    const bool is_memory =
        error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY;
    return avk_fail(is_memory ? AVK_ERROR_MEMORY : AVK_ERROR_DEVICE, "%s failed: %s (%d)", action,
                    error_name(error), error);
}

/* Why the backend cannot run on a device; NULL if it can. */
static const char *shortcoming(cl_device_id id) {
    char version[TEXT_SIZE] = "", profile[TEXT_SIZE] = "";
    cl_bool available, compiles, little_endian;
    if (avk_cl.GetDeviceInfo(id, CL_DEVICE_OPENCL_C_VERSION, TEXT_SIZE - 1, version, NULL) ||
        avk_cl.GetDeviceInfo(id, CL_DEVICE_PROFILE, TEXT_SIZE - 1, profile, NULL) ||
        avk_cl.GetDeviceInfo(id, CL_DEVICE_AVAILABLE, sizeof(cl_bool), &available, NULL) ||
        avk_cl.GetDeviceInfo(id, CL_DEVICE_COMPILER_AVAILABLE, sizeof(cl_bool), &compiles, NULL) ||
        avk_cl.GetDeviceInfo(id, CL_DEVICE_ENDIAN_LITTLE, sizeof(cl_bool), &little_endian, NULL))
        return "its driver fails to describe it";
    if (strcmp(version, "OpenCL C 1.2") < 0) return "it lacks OpenCL C 1.2";
    if (strcmp(profile, "FULL_PROFILE") != 0) return "it lacks OpenCL's full profile";
    if (!available) return "its driver reports it as unavailable";
    if (!compiles) return "its driver has no compiler";
    return little_endian ? NULL : "it is big-endian";
}

static void inspect(cl_device_id id, avk_device_info *info) {
    char name[TEXT_SIZE] = "";
    cl_device_type type = 0;
    avk_cl.GetDeviceInfo(id, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    avk_cl.GetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    const char *reason = shortcoming(id);
    snprintf(info->description, sizeof info->description, "%.127s", name);
    snprintf(info->reason, sizeof info->reason, "%s", reason ? reason : "");
    info->available = !reason;
    info->is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
}

/* The devices of every platform, then an unavailable entry for each platform that is broken. So a
 * broken platform does not change the others' numbers. */
static struct {
    cl_device_id ids[MAX_ENTRIES];
    avk_device_info infos[MAX_ENTRIES];
    int count;
} list;

static cl_int list_devices_of(cl_platform_id platform) {
    const cl_uint room = (cl_uint)(MAX_ENTRIES - list.count);
    cl_uint count = 0;
    if (!room) return CL_SUCCESS;
    const cl_int error =
        avk_cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, list.ids + list.count, &count);
    if (error) return error == CL_DEVICE_NOT_FOUND ? CL_SUCCESS : error;
    for (cl_uint i = 0; i < count && i < room; i++, list.count++)
        inspect(list.ids[list.count], &list.infos[list.count]);
    return CL_SUCCESS;
}

static void list_broken(cl_platform_id platform, cl_int error) {
    if (list.count == MAX_ENTRIES) return;
    char name[TEXT_SIZE] = "";
    avk_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
    list.ids[list.count] = NULL;
    avk_device_info *info = &list.infos[list.count++];
    snprintf(info->reason, sizeof info->reason,
             "the platform \"%.100s\" fails to list its devices: %s (%d)", name, error_name(error),
             error);
}

static void list_devices(void) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_int errors[MAX_PLATFORMS];
    cl_uint count = 0;
    if (avk_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS) return;
    if (count > MAX_PLATFORMS) count = MAX_PLATFORMS;
    for (cl_uint p = 0; p < count; p++) errors[p] = list_devices_of(platforms[p]);
    for (cl_uint p = 0; p < count; p++)
        if (errors[p]) list_broken(platforms[p], errors[p]);
}

static int entry_count(void) {
    static avk_once_flag once = AVK_ONCE_INIT;
    if (obstacle()) return 0;
    avk_once(&once, list_devices);
    return list.count;
}

bool avk_cl_describe(int index, avk_device_info *info) {
    const int count = entry_count();
    if (index >= (count ? count : 1)) return false;
    if (count) {
        *info = list.infos[index];
        snprintf(info->name, sizeof info->name, "opencl:%d", index);
    } else {
        snprintf(info->name, sizeof info->name, "opencl");
        snprintf(info->reason, sizeof info->reason, "%s",
                 obstacle() ? obstacle() : "no OpenCL platform with a device is installed");
    }
    info->size = sizeof *info;
    info->memory = AVK_MEMORY_OPENCL;
    info->index = index;
    return true;
}

cl_device_id avk_cl_device_at(int index) {
    return list.ids[index];
}

void avk_cl_describe_device(cl_device_id id, avk_device_info *info) {
    *info = (avk_device_info){.size = sizeof *info, .name = "opencl", .memory = AVK_MEMORY_OPENCL};
    for (int index = 0; index < entry_count(); index++)
        if (list.ids[index] == id && avk_cl_describe(index, info)) return;
    inspect(id, info);
}
