#include "backends/opencl/program.h"
#include "backends/opencl/teams.h"

extern const char avk_adacof_taps_cl[], avk_adacof_general_cl[], avk_adacof_packed_cl[],
    avk_adacof_pixels_cl[];

/* The backward writes each tap, and so gains more from whole lines. */
enum { FORWARD_TEAM = 2, BACKWARD_TEAM = 8 };

static const avk_cl_program general = {
    .name = "adacof/general",
    .sources = SOURCES(avk_adacof_taps_cl, avk_adacof_general_cl),
};
static const avk_cl_program packed = {
    .name = "adacof/packed",
    .sources =
        SOURCES(avk_teams_cl, avk_adacof_taps_cl, avk_adacof_packed_cl, avk_adacof_pixels_cl),
    .constants = CONSTANTS(CONSTANT(FORWARD_TEAM), CONSTANT(BACKWARD_TEAM)),
};

#define TAPS(op)                                                                                   \
    TENSOR((op)->weight), TENSOR((op)->offset_y), TENSOR((op)->offset_x),                          \
        INT(avk_square_side((op)->weight.shape[1])), INT((op)->dilation)

/* What a call keeps in its workspace; either may be absent. */
typedef struct scratch {
    avk_tensor packed, sums;
    size_t bytes;
} scratch;

enum { PACKED = 1, SUMS = 2 };

static scratch carve(const avk_call *call, const avk_tensor *input, int parts) {
    const int64_t *shape = input->shape;
    scratch s = {0};
    if (parts & PACKED)
        s.packed = avk_cl_carve(call, &s.bytes, shape[0], avk_ceil_div(shape[1], 4), shape[2],
                                4 * shape[3]);
    if (parts & SUMS) s.sums = avk_cl_carve(call, &s.bytes, shape[0], shape[1], shape[2], shape[3]);
    return s;
}

/* Packing needs planes that an int can index, and room beside the core's own copies. */
static bool can_pack(const avk_call *call, const avk_tensor *input) {
    return avk_cl_takes_type(call) && input->shape[2] * input->shape[3] <= INT32_MAX &&
           carve(call, input, PACKED | SUMS).bytes <= call->device->buffer_limit / 2;
}

static avk_status pack(const avk_call *call, const avk_tensor *input, const scratch *s) {
    if (!avk_present(&s->packed)) return AVK_OK;
    return avk_cl_launch_items(call, &packed, "pack_channels", avk_element_count(&s->packed) / 4,
                               TENSOR(*input), TENSOR(s->packed));
}

static bool suits_teams(const avk_tensor *offsets) {
    return offsets->strides[1] == 1 && offsets->shape[1] >= avk_max(FORWARD_TEAM, BACKWARD_TEAM);
}

static scratch forward_scratch(const avk_call *call, const avk_cl_program *program) {
    return carve(call, &((const avk_adacof_desc *)call->desc)->input,
                 program == &packed ? PACKED : 0);
}

static avk_status forward(const avk_call *call, const avk_cl_program *program, bool teams) {
    const avk_adacof_desc *op = call->desc;
    const scratch s = forward_scratch(call, program);
    AVK_TRY(pack(call, &op->input, &s));
    const int64_t pixels = avk_cl_block_items(&op->weight, avk_ceil_div(op->input.shape[1], 4));
    return avk_cl_launch_items(call, program, teams ? "forward_pixels" : "forward",
                               pixels * (teams ? FORWARD_TEAM : 1), TENSOR(op->input),
                               TENSOR(s.packed), TAPS(op), TENSOR(op->output));
}

static bool wants_taps(const avk_adacof_backward_desc *op) {
    return avk_present(&op->grad_weight) || avk_present(&op->grad_offset_y) ||
           avk_present(&op->grad_offset_x);
}

static scratch backward_scratch(const avk_call *call, const avk_cl_program *program) {
    const avk_adacof_backward_desc *op = call->desc;
    return carve(call, &op->input,
                 (program == &packed && wants_taps(op) ? PACKED : 0) |
                     (avk_present(&op->grad_input) ? SUMS : 0));
}

static avk_status backward(const avk_call *call, const avk_cl_program *program, bool teams) {
    const avk_adacof_backward_desc *op = call->desc;
    const scratch s = backward_scratch(call, program);
    AVK_TRY(pack(call, &op->input, &s));
    static const char *const pulls[2][2] = {{"grad_taps", "grad_taps_of_few"},
                                            {"grad_taps_pixels", "grad_taps_pixels_of_few"}};
    const bool few = op->input.shape[1] <= 4;
    if (wants_taps(op))
        AVK_TRY(avk_cl_launch_items(
            call, program, pulls[teams][few],
            avk_cl_block_items(&op->weight, 1) * (teams ? BACKWARD_TEAM : 1), TENSOR(op->input),
            TENSOR(s.packed), TAPS(op), TENSOR(op->grad_output), TENSOR(op->grad_weight),
            TENSOR(op->grad_offset_y), TENSOR(op->grad_offset_x)));
    if (!avk_present(&op->grad_input)) return AVK_OK;
    const int64_t count = avk_element_count(&s.sums);
    AVK_TRY(avk_cl_launch_items(call, &general, "clear", count, TENSOR(s.sums)));
    AVK_TRY(avk_cl_launch_items(call, &general, "scatter",
                                avk_cl_block_items(&op->weight, op->input.shape[1]), TENSOR(s.sums),
                                TAPS(op), TENSOR(op->grad_output)));
    return avk_cl_launch_items(call, &general, "round_sums", count, TENSOR(s.sums),
                               TENSOR(op->grad_input));
}

#define DEFINE_KERNEL(name, way, program, teams)                                                   \
    static size_t name##_workspace(const avk_call *call) {                                         \
        return way##_scratch(call, program).bytes;                                                 \
    }                                                                                              \
    static avk_status name(const avk_call *call) {                                                 \
        return way(call, program, teams);                                                          \
    }

#define KERNEL(way, kind) .name = #kind, .workspace = way##_##kind##_workspace, .run = way##_##kind

static const avk_operand_layout taps_last[] = {{"offset_x", AVK_UNIT_CHANNELS}, {0}};

#define DEFINE_OP(op, way)                                                                         \
    DEFINE_KERNEL(way##_packed, way, &packed, /*teams=*/false)                                     \
    DEFINE_KERNEL(way##_pixels, way, &packed, /*teams=*/true)                                      \
    DEFINE_KERNEL(way##_general, way, &general, /*teams=*/false)                                   \
    static bool way##_packed_takes(const avk_call *call) {                                         \
        const avk_##op##_desc *d = call->desc;                                                     \
        return can_pack(call, &d->input) && !suits_teams(&d->offset_x);                            \
    }                                                                                              \
    static bool way##_pixels_takes(const avk_call *call) {                                         \
        const avk_##op##_desc *d = call->desc;                                                     \
        return can_pack(call, &d->input) && suits_teams(&d->offset_x);                             \
    }                                                                                              \
    const avk_cl_op avk_opencl_##op = {                                                            \
        .kernels =                                                                                 \
            KERNELS({KERNEL(way, packed), .accepts = way##_packed_takes},                          \
                    {KERNEL(way, pixels), .accepts = way##_pixels_takes, .except = taps_last},     \
                    {KERNEL(way, general), .accepts = avk_cl_takes_type}),                         \
        .programs = PROGRAMS(&packed, &general),                                                   \
    }

DEFINE_OP(adacof, forward);
DEFINE_OP(adacof_backward, backward);
