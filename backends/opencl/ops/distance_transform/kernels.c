#include "backends/opencl/program.h"

extern const char avk_distance_transform_general_cl[];

enum { RADIX = 32, SLICE = 128, MOST_SLICES = 256 };

static const avk_cl_program program = {
    .name = "distance_transform/general",
    .sources = SOURCES(avk_distance_transform_general_cl),
    .constants = CONSTANTS(CONSTANT(RADIX)),
};

typedef struct scratch {
    avk_tensor squares[2], sources;
    size_t bytes;
} scratch;

static scratch carve(const avk_call *call) {
    const int64_t *shape = ((const avk_distance_transform_desc *)call->desc)->mask.shape;
    scratch s = {0};
    for (int i = 0; i < 2; i++)
        s.squares[i] = avk_cl_carve(call, &s.bytes, shape[0], shape[1], shape[2], 1);
    s.sources = avk_cl_carve(call, &s.bytes, shape[0], shape[1], shape[2], 1);
    return s;
}

static size_t workspace(const avk_call *call) {
    return carve(call).bytes;
}

/* Pass 0 goes from the first squares to the second, and pass 1 back. */
static avk_status run_pass(const avk_call *call, const scratch *s, int pass, int64_t length,
                           int64_t step) {
    int64_t spacing = 1;
    while (spacing * RADIX < length) spacing *= RADIX;
    for (; spacing; spacing /= RADIX) {
        const int64_t count =
            avk_element_count(&s->sources) / length * avk_ceil_div(length, spacing * RADIX) * RADIX;
        int slices = 1;
        while (slices < MOST_SLICES && (int64_t)slices * SLICE < avk_min(spacing * RADIX, length))
            slices *= 2;
#define LEVEL                                                                                      \
    TENSOR(s->squares[pass]), TENSOR(s->squares[!pass]), TENSOR(s->sources), LONG(count),          \
        INT(length), INT(step), INT(spacing)
        AVK_TRY(slices == 1 ? avk_cl_launch_items(call, &program, "level", count, LEVEL)
                            : avk_cl_launch_items(call, &program, "sliced_level", count * slices,
                                                  LEVEL, INT(slices)));
    }
    return AVK_OK;
}

static avk_status run(const avk_call *call) {
    const avk_distance_transform_desc *op = call->desc;
    const int64_t height = op->mask.shape[1], width = op->mask.shape[2];
    const int64_t pixels = avk_element_count(&op->mask);
    const scratch s = carve(call);
    AVK_TRY(avk_cl_launch_items(call, &program, "costs", pixels, TENSOR(op->mask),
                                TENSOR(s.squares[0]), FLOAT(height * height + width * width)));
    AVK_TRY(run_pass(call, &s, 0, height, width));
    AVK_TRY(run_pass(call, &s, 1, width, 1));
    return avk_cl_launch_items(call, &program, "roots", pixels, TENSOR(s.squares[0]),
                               TENSOR(op->output));
}

const avk_cl_op avk_opencl_distance_transform = {
    .kernels = KERNELS(
        {.name = "general", .accepts = avk_cl_takes_type, .workspace = workspace, .run = run}),
    .programs = PROGRAMS(&program),
};
