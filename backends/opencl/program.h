/* Programs, their launches, and the words that ops/ writes its launchers in. */
#ifndef AVK_OPENCL_PROGRAM_H
#define AVK_OPENCL_PROGRAM_H

#include "backends/opencl/device.h"

enum {
    AVK_CL_LARGEST_GROUP = 256, /* no GPU gains from more, and AMD's allow no more */
    AVK_CL_TILE_BYTES = 32768,  /* the local memory that a tiled program may use */
    AVK_CL_LOCAL_PER_ITEM = 32, /* and that any other may, for each item of a group */
};

/* An integer that a source sees as a macro. */
typedef struct avk_cl_constant {
    const char *name;
    int value;
} avk_cl_constant;

/* Sources that follow tensor.cl. They are built on first use, once for each device and type.
 *
 * A tiled program names its group size, and runs only on devices that have room for it. Any other
 * takes a power of two that suits the device and the built kernel, and so runs everywhere. Its
 * source sees the size, or that size's upper bound, as GROUP. */
typedef struct avk_cl_program {
    const char *name;
    const char *const *sources;       /* SOURCES(...) */
    const avk_cl_constant *constants; /* CONSTANTS(...), or NULL */
    int group;                        /* 0: not tiled */
} avk_cl_program;

typedef struct avk_cl_op {
    const avk_kernel *kernels;             /* KERNELS(...), best first */
    const avk_cl_program *const *programs; /* PROGRAMS(...): every one that they launch */
} avk_cl_op;

/* Each list ends at a zero. A source is an embedded file (see embed.cmake) or a DEFINITION. */
#define SOURCES(...) ((const char *const[]){avk_cl_definitions, avk_tensor_cl, __VA_ARGS__, NULL})
#define CONSTANTS(...) ((const avk_cl_constant[]){__VA_ARGS__, {0}})
#define KERNELS(...) ((const avk_kernel[]){__VA_ARGS__, {0}})
#define PROGRAMS(...) ((const avk_cl_program *const[]){__VA_ARGS__, NULL})

extern const char avk_cl_definitions[], avk_tensor_cl[];

#define CONSTANT(symbol) {.name = #symbol, .value = (symbol)}
#define CONSTANT_AS(symbol, number) {.name = #symbol, .value = (number)}

/* A source that repeats one of the host's macros. */
#define DEFINITION(macro) ("#define " #macro " " AVK_CL_EXPANDED(macro) "\n")
#define AVK_CL_EXPANDED(...) AVK_CL_QUOTED(__VA_ARGS__)
#define AVK_CL_QUOTED(...) #__VA_ARGS__

#define AVK_DECLARE_CL_OP(name) extern const avk_cl_op avk_opencl_##name;
AVK_FOR_EACH_OP(AVK_DECLARE_CL_OP)
extern const avk_cl_op *const avk_cl_ops[AVK_OP_COUNT];

/* Builds the program, unless it is built already or the device is too small for it. */
avk_status avk_cl_prepare(avk_cl_device *device, const avk_cl_program *program, avk_dtype dtype);

avk_status avk_cl_create_builds(avk_cl_device *device);
void avk_cl_release_builds(avk_cl_device *device);

/* The `accepts` of a general kernel: anything but float64. */
bool avk_cl_takes_type(const avk_call *call);

/* Whether the call's type and device can run `groups` groups of a tiled program. This builds it.
 * One that fails to build passes, so that its launch returns the compiler's log. */
bool avk_cl_fits(const avk_call *call, const avk_cl_program *program, int64_t groups);

/* A kernel's argument: a tensor of rank 4 or less, for a TENSOR parameter, or a plain value. */
typedef struct avk_cl_argument {
    const avk_tensor *tensor;
    const void *value;
    size_t size;
} avk_cl_argument;

#define TENSOR(t) {.tensor = &(t)}
#define STRUCT(s) {.value = &(s), .size = sizeof(s)}
#define INT(number) {.value = &(cl_int){(cl_int)(number)}, .size = sizeof(cl_int)}
#define LONG(number) {.value = &(cl_long){number}, .size = sizeof(cl_long)}
#define FLOAT(number) {.value = &(cl_float){(cl_float)(number)}, .size = sizeof(cl_float)}

typedef enum avk_cl_unit { AVK_CL_ITEMS, AVK_CL_GROUPS } avk_cl_unit;

/* Queues a kernel on `count` items or groups. A program that is not tiled may get fewer, and walks
 * them with FOR_EACH_ITEM or FOR_EACH_GROUP. The arguments end at a zero. */
avk_status avk_cl_launch(const avk_call *call, const avk_cl_program *program, const char *kernel,
                         int64_t count, avk_cl_unit unit, const avk_cl_argument *arguments);

#define avk_cl_launch_items(call, program, kernel, count, ...)                                     \
    avk_cl_launch(call, program, kernel, count, AVK_CL_ITEMS, (avk_cl_argument[]){__VA_ARGS__, {0}})
#define avk_cl_launch_groups(call, program, kernel, count, ...)                                    \
    avk_cl_launch(call, program, kernel, count, AVK_CL_GROUPS,                                     \
                  (avk_cl_argument[]){__VA_ARGS__, {0}})

/* A dense [a, b, c, d] of 4-byte words in the call's workspace, past the `used` bytes, which it
 * adds to. So one function both sizes a workspace and lays it out. */
avk_tensor avk_cl_carve(const avk_call *call, size_t *used, int64_t a, int64_t b, int64_t c,
                        int64_t d);

/* Whether a tensor is absent, or has unit rows that start on multiples of four elements. */
bool avk_cl_has_quads(const avk_tensor *tensor);

/* Whether the batch items of these tensors, up to a null one, fit tensor.cl's `stack`. */
bool avk_cl_have_stacks(const avk_tensor *const *tensors);

/* Whether each pixel's channels are whole, aligned runs of `count` elements. */
bool avk_cl_has_channel_runs(const avk_tensor *images, int count);

/* The items that take `layers` planes of each of a tensor's images, with tensor.cl's find_pixel. */
int64_t avk_cl_block_items(const avk_tensor *images, int64_t layers);

/* The tensor with its last two dimensions exchanged. */
avk_tensor avk_cl_transposed(const avk_tensor *tensor);

#endif
