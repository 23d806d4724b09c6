#include "backends/opencl/channel_sums.h"
#include "core/ops/snake.h"

extern const char avk_sine_cl[], avk_snake_general_cl[];

enum { ITEM_BYTES = 32, ALONG_ROWS = 32, ROUNDS = 8 };

static const avk_cl_program program = {
    .name = "snake",
    .sources = SOURCES(DEFINITION(AVK_SNAKE_EPSILON), avk_sine_cl, avk_channel_sums_cl,
                       avk_snake_general_cl),
    .constants = CONSTANTS(CONSTANT(ITEM_BYTES)),
};

#define PARAMETERS(op)                                                                             \
    TENSOR((op)->alpha), TENSOR((op)->beta), TENSOR((op)->bias), INT((op)->linear_scale)
#define CUTTING(k) LONG((k).per_row), INT((k).apart), INT((k).has_quads)

typedef struct cutting {
    int64_t per_row, items;
    int apart;
    bool has_quads;
} cutting;

static cutting cutting_of(const avk_tensor *input, const avk_tensor *second,
                          const avk_tensor *third, int rounds) {
    const int64_t quads_each = rounds * ITEM_BYTES / 4 / (int64_t)avk_dtype_size(input->dtype);
    const int64_t *shape = input->shape, quads = avk_ceil_div(shape[2], 4);
    cutting k = {.apart = input->strides[1] == 1 || quads < ALONG_ROWS ? 1 : ALONG_ROWS};
    k.has_quads = shape[2] % 4 == 0 && avk_cl_has_quads(input) && avk_cl_has_quads(second) &&
                  avk_cl_has_quads(third);
    k.per_row = avk_ceil_div(quads, quads_each * k.apart) * k.apart;
    k.items = shape[0] * shape[1] * k.per_row;
    return k;
}

static avk_status forward(const avk_call *call) {
    const avk_snake_desc *op = call->desc;
    const cutting k = cutting_of(&op->input, &op->output, &op->output, 1);
    return avk_cl_launch_items(call, &program, "forward", k.items, TENSOR(op->input),
                               PARAMETERS(op), TENSOR(op->output), CUTTING(k));
}

const avk_cl_op avk_opencl_snake = {
    .kernels = KERNELS({.name = "general", .accepts = avk_cl_takes_type, .run = forward}),
    .programs = PROGRAMS(&program),
};

typedef struct plan {
    cutting cutting;
    avk_tensor sums; /* absent if no parameter's gradient is wanted */
    size_t bytes;
} plan;

static plan plan_of(const avk_call *call) {
    const avk_snake_backward_desc *op = call->desc;
    plan p = {cutting_of(&op->input, &op->grad_output, &op->grad_input, ROUNDS)};
    if (avk_present(&op->grad_alpha) || avk_present(&op->grad_beta) || avk_present(&op->grad_bias))
        p.sums = avk_cl_carve(call, &p.bytes, op->input.shape[1], op->input.shape[0],
                              p.cutting.per_row, 4);
    return p;
}

static size_t workspace(const avk_call *call) {
    return plan_of(call).bytes;
}

static avk_status backward(const avk_call *call) {
    const avk_snake_backward_desc *op = call->desc;
    const plan p = plan_of(call);
    AVK_TRY(avk_cl_launch_items(
        call, &program, "backward", p.cutting.items, TENSOR(op->grad_output), TENSOR(op->input),
        PARAMETERS(op), TENSOR(op->grad_input), TENSOR(p.sums), CUTTING(p.cutting), INT(ROUNDS)));
    if (!avk_present(&p.sums)) return AVK_OK;
    return avk_cl_launch_items(call, &program, "finish", avk_cl_channel_items(&p.sums),
                               TENSOR(p.sums), PARAMETERS(op), TENSOR(op->grad_alpha),
                               TENSOR(op->grad_beta), TENSOR(op->grad_bias));
}

const avk_cl_op avk_opencl_snake_backward = {
    .kernels = KERNELS(
        {.name = "general", .accepts = avk_cl_takes_type, .workspace = workspace, .run = backward}),
    .programs = PROGRAMS(&program),
};
