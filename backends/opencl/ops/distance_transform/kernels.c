#include "backends/opencl/program.h"

extern const char avk_distance_transform_general_cl[];

static const avk_cl_program program = {
    .name = "distance_transform/general",
    .sources = SOURCES(avk_distance_transform_general_cl),
};

typedef struct scratch {
    avk_tensor squares, envelope;
    size_t bytes;
} scratch;

static scratch carve(const avk_call *call) {
    const int64_t *shape = ((const avk_distance_transform_desc *)call->desc)->mask.shape;
    scratch s = {0};
    s.squares = avk_cl_carve(call, &s.bytes, shape[0], shape[1], shape[2], 1);
    s.squares.rank = 3;
    s.envelope = avk_cl_carve(call, &s.bytes, 3, shape[0], shape[1], shape[2]);
    return s;
}

static size_t workspace(const avk_call *call) {
    return carve(call).bytes;
}

static avk_status run(const avk_call *call) {
    const avk_distance_transform_desc *op = call->desc;
    const int64_t batch = op->mask.shape[0], height = op->mask.shape[1], width = op->mask.shape[2];
    const scratch s = carve(call);
    AVK_TRY(avk_cl_launch_items(call, &program, "lower_envelope", batch * width, TENSOR(op->mask),
                                TENSOR(s.envelope), TENSOR(s.squares),
                                FLOAT(height * height + width * width)));
    const avk_tensor squares = avk_cl_transposed(&s.squares),
                     output = avk_cl_transposed(&op->output);
    const avk_tensor envelope = avk_cl_transposed(&s.envelope);
    return avk_cl_launch_items(call, &program, "lower_envelope", batch * height, TENSOR(squares),
                               TENSOR(envelope), TENSOR(output), FLOAT(0));
}

const avk_cl_op avk_opencl_distance_transform = {
    .kernels = KERNELS(
        {.name = "general", .accepts = avk_cl_takes_type, .workspace = workspace, .run = run}),
    .programs = PROGRAMS(&program),
};
