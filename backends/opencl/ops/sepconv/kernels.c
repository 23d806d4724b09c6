#include "backends/opencl/program.h"

extern const char avk_sepconv_general_cl[], avk_sepconv_kahan_cl[], avk_sepconv_tiles_cl[],
    avk_sepconv_tiles_grad_input_cl[];

/* Three chunks are the usual 51 taps. */
enum { STRIP = 4, CHUNK = 17, CHANNELS = 4, TILE_H = 16, TILE_W = 32 };
enum { ROWS = 8, GATHER_W = 64 };

#define TILES(compensated)                                                                         \
    {.name = "sepconv/tiles",                                                                      \
     .sources = SOURCES(avk_sepconv_kahan_cl, avk_sepconv_tiles_cl),                               \
     .constants =                                                                                  \
         CONSTANTS(CONSTANT_AS(COMPENSATED, compensated), CONSTANT(STRIP), CONSTANT(CHUNK),        \
                   CONSTANT(CHANNELS), CONSTANT(TILE_H), CONSTANT(TILE_W)),                        \
     .group = TILE_H / STRIP * TILE_W}
#define GATHER(compensated)                                                                        \
    {.name = "sepconv/tiles_grad_input",                                                           \
     .sources = SOURCES(avk_sepconv_kahan_cl, avk_sepconv_tiles_grad_input_cl),                    \
     .constants = CONSTANTS(CONSTANT_AS(COMPENSATED, compensated), CONSTANT(ROWS)),                \
     .group = GATHER_W}
#define GENERAL(compensated)                                                                       \
    {.name = "sepconv/general",                                                                    \
     .sources = SOURCES(avk_sepconv_general_cl),                                                   \
     .constants = CONSTANTS(CONSTANT_AS(COMPENSATED, compensated))}

/* Plain, and compensated. */
static const avk_cl_program tiles[] = {TILES(0), TILES(1)}, gather[] = {GATHER(0), GATHER(1)},
                            general[] = {GENERAL(0), GENERAL(1)};

static int64_t tile_count(const avk_tensor *out, int planes, int height, int width) {
    if (!avk_present(out)) return 0;
    return out->shape[0] * avk_ceil_div(out->shape[1], planes) *
           avk_ceil_div(out->shape[2], height) * avk_ceil_div(out->shape[3], width);
}

static bool forward_fits(const avk_call *call) {
    const avk_sepconv_desc *op = call->desc;
    const avk_tensor *operands[] = {&op->input, &op->vertical, &op->horizontal, &op->output, NULL};
    return avk_cl_have_stacks(operands) &&
           avk_cl_fits(call, &tiles[op->compensated],
                       tile_count(&op->output, CHANNELS, TILE_H, TILE_W));
}

static avk_status forward_tiles(const avk_call *call) {
    const avk_sepconv_desc *op = call->desc;
    return avk_cl_launch_groups(
        call, &tiles[op->compensated], "forward", tile_count(&op->output, CHANNELS, TILE_H, TILE_W),
        TENSOR(op->input), TENSOR(op->vertical), TENSOR(op->horizontal), TENSOR(op->output));
}

static avk_status forward_general(const avk_call *call) {
    const avk_sepconv_desc *op = call->desc;
    return avk_cl_launch_items(call, &general[op->compensated], "forward",
                               avk_element_count(&op->output), TENSOR(op->input),
                               TENSOR(op->vertical), TENSOR(op->horizontal), TENSOR(op->output));
}

const avk_cl_op avk_opencl_sepconv = {
    .kernels = KERNELS({.name = "tiles", .accepts = forward_fits, .run = forward_tiles},
                       {.name = "general", .accepts = avk_cl_takes_type, .run = forward_general}),
    .programs = PROGRAMS(&tiles[0], &tiles[1], &general[0], &general[1]),
};

/* The groups that each gradient takes. */
typedef struct tiling {
    int64_t vertical, horizontal, input;
} tiling;

static tiling tiling_of(const avk_sepconv_backward_desc *op) {
    return (tiling){.vertical = tile_count(&op->grad_vertical, CHUNK, TILE_H, TILE_W),
                    .horizontal = tile_count(&op->grad_horizontal, CHUNK, TILE_W, TILE_H),
                    .input = tile_count(&op->grad_input, 4, ROWS, GATHER_W)};
}

static bool backward_fits(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    const tiling groups = tiling_of(op);
    const avk_tensor *operands[] = {
        &op->grad_output, &op->input,         &op->vertical,        &op->horizontal,
        &op->grad_input,  &op->grad_vertical, &op->grad_horizontal, NULL};
    return avk_cl_have_stacks(operands) &&
           avk_cl_fits(call, &tiles[op->compensated],
                       avk_max(groups.vertical, groups.horizontal)) &&
           (!groups.input || avk_cl_fits(call, &gather[op->compensated], groups.input));
}

static avk_status backward_tiles(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    const tiling groups = tiling_of(op);
    if (groups.vertical)
        AVK_TRY(avk_cl_launch_groups(call, &tiles[op->compensated], "grad_taps", groups.vertical,
                                     TENSOR(op->grad_output), TENSOR(op->input),
                                     TENSOR(op->horizontal), TENSOR(op->grad_vertical), INT(0)));
    if (groups.horizontal) {
        const avk_tensor grad = avk_cl_transposed(&op->grad_output),
                         input = avk_cl_transposed(&op->input),
                         others = avk_cl_transposed(&op->vertical),
                         out = avk_cl_transposed(&op->grad_horizontal);
        AVK_TRY(avk_cl_launch_groups(call, &tiles[op->compensated], "grad_taps", groups.horizontal,
                                     TENSOR(grad), TENSOR(input), TENSOR(others), TENSOR(out),
                                     INT(1)));
    }
    if (!groups.input) return AVK_OK;
    return avk_cl_launch_groups(call, &gather[op->compensated], "grad_input", groups.input,
                                TENSOR(op->grad_output), TENSOR(op->vertical),
                                TENSOR(op->horizontal), TENSOR(op->grad_input));
}

static avk_status backward_general(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    const avk_cl_program *program = &general[op->compensated];
    for (int turned = 0; turned < 2; turned++) {
        const avk_tensor *others = turned ? &op->vertical : &op->horizontal;
        const avk_tensor *out = turned ? &op->grad_horizontal : &op->grad_vertical;
        if (avk_present(out))
            AVK_TRY(avk_cl_launch_items(call, program, "grad_taps", avk_element_count(out),
                                        TENSOR(op->grad_output), TENSOR(op->input), TENSOR(*others),
                                        TENSOR(*out), INT(turned)));
    }
    if (!avk_present(&op->grad_input)) return AVK_OK;
    return avk_cl_launch_items(call, program, "grad_input", avk_element_count(&op->grad_input),
                               TENSOR(op->grad_output), TENSOR(op->vertical),
                               TENSOR(op->horizontal), TENSOR(op->grad_input));
}

const avk_cl_op avk_opencl_sepconv_backward = {
    .kernels = KERNELS({.name = "tiles", .accepts = backward_fits, .run = backward_tiles},
                       {.name = "general", .accepts = avk_cl_takes_type, .run = backward_general}),
    .programs = PROGRAMS(&tiles[0], &tiles[1], &gather[0], &gather[1], &general[0], &general[1]),
};
