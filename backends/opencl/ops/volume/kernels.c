/* costvol and correlation. */
#include "backends/opencl/program.h"
#include "core/ops/volume.h"

extern const char avk_volume_general_cl[], avk_volume_tiles_cl[], avk_volume_tiles_backward_cl[];

enum { SIDE = 9, TILE_H = 4, TILE_W = 16, DEPTH = 4, BACKWARD_H = 6, BACKWARD_W = 32 };

typedef struct family {
    avk_cl_program tiles, backward_tiles, general;
} family;

/* clang-format off */
#define FAMILY(op, l1)                                                                             \
    {.tiles = {.name = op "/tiles",                                                                \
               .sources = SOURCES(avk_volume_tiles_cl),                                            \
               .constants = CONSTANTS(CONSTANT_AS(L1, l1), CONSTANT(TILE_H), CONSTANT(TILE_W),     \
                                      CONSTANT(DEPTH)),                                            \
               .group = TILE_H * TILE_W / 4 * SIDE},                                               \
     .backward_tiles = {.name = op "/tiles_backward",                                              \
                        .sources = SOURCES(avk_volume_tiles_backward_cl),                          \
                        .constants = CONSTANTS(CONSTANT_AS(L1, l1), CONSTANT_AS(TILE_H, BACKWARD_H),\
                                               CONSTANT_AS(TILE_W, BACKWARD_W)),                   \
                        .group = BACKWARD_H * BACKWARD_W},                                         \
     .general = {.name = op "/general",                                                            \
                 .sources = SOURCES(avk_volume_general_cl),                                        \
                 .constants = CONSTANTS(CONSTANT_AS(L1, l1))}}
/* clang-format on */

static const family costvol = FAMILY("costvol", 1), correlation = FAMILY("correlation", 0);

static int64_t tile_count(const avk_tensor *image, int height, int width) {
    return image->shape[0] * avk_ceil_div(image->shape[2], height) *
           avk_ceil_div(image->shape[3], width);
}

static int radius_of(const avk_tensor *volume) {
    return avk_square_side(volume->shape[1]) / 2;
}

/* A group takes a tile of one lattice of pixels, for 9 x 9 of the offsets. */
static int64_t forward_groups(const avk_correlation_desc *op) {
    const int step = (int)op->dilation;
    const int64_t bands = avk_ceil_div(2 * radius_of(&op->output) + 1, SIDE);
    return tile_count(&op->one, TILE_H * step, TILE_W * step) * step * step * bands * bands;
}

static bool forward_fits(const avk_call *call, const family *f) {
    const avk_correlation_desc op = avk_volume_forward(call->desc, f == &correlation);
    const avk_tensor *operands[] = {&op.one, &op.two, &op.output, NULL};
    return radius_of(&op.output) > 1 && avk_cl_have_stacks(operands) &&
           avk_cl_fits(call, &f->tiles, forward_groups(&op));
}

static avk_status forward_tiles(const avk_call *call, const family *f) {
    const avk_correlation_desc op = avk_volume_forward(call->desc, f == &correlation);
    const int radius = radius_of(&op.output);
    const bool aligned = op.dilation == 1 && radius <= SIDE / 2 && avk_cl_has_quads(&op.one) &&
                         avk_cl_has_quads(&op.two) && avk_cl_has_quads(&op.output);
    return avk_cl_launch_groups(call, &f->tiles, "forward", forward_groups(&op), TENSOR(op.one),
                                TENSOR(op.two), TENSOR(op.output), INT(radius), INT(op.dilation),
                                INT(aligned));
}

static avk_status forward_general(const avk_call *call, const family *f) {
    const avk_correlation_desc op = avk_volume_forward(call->desc, f == &correlation);
    return avk_cl_launch_items(call, &f->general, "forward", avk_element_count(&op.output),
                               TENSOR(op.one), TENSOR(op.two), TENSOR(op.output),
                               INT(radius_of(&op.output)), INT(op.dilation));
}

static int64_t backward_groups(const avk_correlation_backward_desc *op) {
    return tile_count(&op->one, BACKWARD_H, BACKWARD_W) *
           (avk_present(&op->grad_one) + avk_present(&op->grad_two));
}

static bool backward_fits(const avk_call *call, const family *f) {
    const avk_correlation_backward_desc op = avk_volume_backward(call->desc, f == &correlation);
    const avk_tensor *operands[] = {&op.grad_output, &op.one,      &op.two,
                                    &op.grad_one,    &op.grad_two, NULL};
    return op.dilation == 1 && op.grad_output.shape[1] == SIDE * SIDE &&
           avk_cl_have_stacks(operands) &&
           avk_cl_fits(call, &f->backward_tiles, backward_groups(&op));
}

static avk_status backward_tiles(const avk_call *call, const family *f) {
    const avk_correlation_backward_desc op = avk_volume_backward(call->desc, f == &correlation);
    return avk_cl_launch_groups(call, &f->backward_tiles, "backward", backward_groups(&op),
                                TENSOR(op.grad_output), TENSOR(op.one), TENSOR(op.two),
                                TENSOR(op.grad_one), TENSOR(op.grad_two));
}

static avk_status backward_general(const avk_call *call, const family *f) {
    const avk_correlation_backward_desc op = avk_volume_backward(call->desc, f == &correlation);
    return avk_cl_launch_items(call, &f->general, "backward", avk_element_count(&op.one),
                               TENSOR(op.grad_output), TENSOR(op.one), TENSOR(op.two),
                               TENSOR(op.grad_one), TENSOR(op.grad_two),
                               INT(radius_of(&op.grad_output)), INT(op.dilation));
}

#define DEFINE_OP(op, f, way, tiled)                                                               \
    static bool op##_fits(const avk_call *call) {                                                  \
        return way##_fits(call, &(f));                                                             \
    }                                                                                              \
    static avk_status op##_tiles(const avk_call *call) {                                           \
        return way##_tiles(call, &(f));                                                            \
    }                                                                                              \
    static avk_status op##_general(const avk_call *call) {                                         \
        return way##_general(call, &(f));                                                          \
    }                                                                                              \
    const avk_cl_op avk_opencl_##op = {                                                            \
        .kernels = KERNELS(                                                                        \
            {.name = "tiles", .layout = AVK_UNIT_ROWS, .accepts = op##_fits, .run = op##_tiles},   \
            {.name = "general", .accepts = avk_cl_takes_type, .run = op##_general}),               \
        .programs = PROGRAMS(&(f).tiled, &(f).general),                                            \
    }

DEFINE_OP(costvol, costvol, forward, tiles);
DEFINE_OP(costvol_backward, costvol, backward, backward_tiles);
DEFINE_OP(correlation, correlation, forward, tiles);
DEFINE_OP(correlation_backward, correlation, backward, backward_tiles);
