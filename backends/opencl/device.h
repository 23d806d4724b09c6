/* An opened OpenCL device. */
#ifndef AVK_OPENCL_DEVICE_H
#define AVK_OPENCL_DEVICE_H

#include "backends/opencl/loader.h"

typedef struct avk_cl_device {
    avk_device head;
    cl_context context;
    cl_device_id id;
    cl_command_queue queue; /* the default one */
    int compute_units;
    int64_t group_limit, local_limit; /* items and bytes in a work-group */
    bool rounds_division;             /* can round division and square roots correctly */
    bool flushes;                     /* counts subnormal floats as zero */

    avk_mutex lock;              /* guards the rest */
    struct avk_cl_build *builds; /* a table whose entries, once taken, stay */
    size_t build_count;
    cl_mem spare; /* scratch memory, kept for the default queue's next call */
    size_t spare_bytes;
} avk_cl_device;

static inline avk_cl_device *avk_cl_device_of(avk_device *head) {
    return (avk_cl_device *)head;
}

/* device.c: the backend's `open` and `close`. */
avk_status avk_cl_open(int index, avk_device **result);
void avk_cl_close(avk_device *head);

/* The queue that a call's stream stands for. It must be the device's, and in order. */
avk_status avk_cl_queue_of(const avk_cl_device *device, void *stream, cl_command_queue *queue);

/* The status of a command, which may follow others that wrote outputs: any failure is the
 * device's. */
static inline avk_status avk_cl_command_status(cl_int error, const char *action) {
    return avk_cl_status(error, action) == AVK_OK ? AVK_OK : AVK_ERROR_DEVICE;
}

#endif
