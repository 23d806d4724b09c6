/* costvol and correlation. */
#include "backends/opencl/program.h"
#include "core/ops/volume.h"

extern const char avk_volume_general_cl[], avk_volume_tiles_cl[], avk_volume_tiles_backward_cl[];

enum { SIDE = 9, BAND_H = 7, BAND_W = 21 }; /* of the offsets that a group takes */
enum { TILE_H = 4, TILE_W = 16, DEPTH = 4, BACKWARD_H = 6, BACKWARD_W = 32 };

typedef struct family {
    avk_cl_program tiles, bands, pixels, backward_tiles, general;
} family;

/* clang-format off */
#define FORWARD(title, l1, tall, wide, by_pixel)                                                   \
    {.name = (title),                                                                              \
     .sources = SOURCES(avk_volume_tiles_cl),                                                      \
     .constants = CONSTANTS(CONSTANT_AS(L1, l1), CONSTANT(TILE_H), CONSTANT(TILE_W),               \
                            CONSTANT(DEPTH), CONSTANT_AS(TALL, tall), CONSTANT_AS(WIDE, wide),     \
                            CONSTANT_AS(BY_PIXEL, by_pixel)),                                      \
     .group = TILE_H * TILE_W / 4 * (tall)}
#define FAMILY(op, l1)                                                                             \
    {.tiles = FORWARD(op "/tiles", l1, SIDE, SIDE, 0),                                             \
     .bands = FORWARD(op "/bands", l1, BAND_H, BAND_W, 0),                                         \
     .pixels = FORWARD(op "/pixels", l1, SIDE, SIDE, 1),                                           \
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

/* The groups that share out a pixel's offsets. */
static int64_t parts_of(const avk_correlation_desc *op, bool in_bands) {
    const int side = 2 * radius_of(&op->output) + 1;
    return avk_ceil_div(side, in_bands ? BAND_H : SIDE) *
           avk_ceil_div(side, in_bands ? BAND_W : SIDE);
}

/* A group takes a tile of one lattice of pixels, and a part of the offsets. */
static int64_t forward_groups(const avk_correlation_desc *op, bool in_bands) {
    const int step = (int)op->dilation;
    return tile_count(&op->one, TILE_H * step, TILE_W * step) * step * step *
           parts_of(op, in_bands);
}

static bool forward_fits(const avk_call *call, const family *f, const avk_cl_program *program) {
    const avk_correlation_desc op = avk_volume_forward(call->desc, f == &correlation);
    const avk_tensor *operands[] = {&op.one, &op.two, &op.output, NULL};
    if (program == &f->bands &&
        parts_of(&op, true) * BAND_H * BAND_W >= parts_of(&op, false) * SIDE * SIDE)
        return false;
    if (program == &f->pixels &&
        !(op.dilation == 1 && parts_of(&op, false) == 1 &&
          avk_cl_has_channel_runs(&op.one, DEPTH) && avk_cl_has_channel_runs(&op.two, DEPTH)))
        return false;
    return radius_of(&op.output) > 1 && avk_cl_have_stacks(operands) &&
           avk_cl_fits(call, program, forward_groups(&op, program == &f->bands));
}

static avk_status forward_tiled(const avk_call *call, const family *f,
                                const avk_cl_program *program) {
    const avk_correlation_desc op = avk_volume_forward(call->desc, f == &correlation);
    const int radius = radius_of(&op.output);
    const bool aligned =
        op.dilation == 1 && radius <= SIDE / 2 && avk_cl_has_quads(&op.output) &&
        (program == &f->pixels || (avk_cl_has_quads(&op.one) && avk_cl_has_quads(&op.two)));
    return avk_cl_launch_groups(call, program, "forward", forward_groups(&op, program == &f->bands),
                                TENSOR(op.one), TENSOR(op.two), TENSOR(op.output), INT(radius),
                                INT(op.dilation), INT(aligned));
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

static bool backward_fits(const avk_call *call, const family *f, const avk_cl_program *program) {
    const avk_correlation_backward_desc op = avk_volume_backward(call->desc, f == &correlation);
    const avk_tensor *operands[] = {&op.grad_output, &op.one,      &op.two,
                                    &op.grad_one,    &op.grad_two, NULL};
    return op.dilation == 1 && op.grad_output.shape[1] == SIDE * SIDE &&
           avk_cl_have_stacks(operands) && avk_cl_fits(call, program, backward_groups(&op));
}

static avk_status backward_tiled(const avk_call *call, const family *f,
                                 const avk_cl_program *program) {
    const avk_correlation_backward_desc op = avk_volume_backward(call->desc, f == &correlation);
    return avk_cl_launch_groups(call, program, "backward", backward_groups(&op),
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

static const avk_operand_layout any_output[] = {{"output", AVK_ANY_STRIDES}, {0}};

#define DEFINE_TILED(f, way, program)                                                              \
    static bool f##_##program##_fits(const avk_call *call) {                                       \
        return way##_fits(call, &(f), &(f).program);                                               \
    }                                                                                              \
    static avk_status f##_##program##_run(const avk_call *call) {                                  \
        return way##_tiled(call, &(f), &(f).program);                                              \
    }
#define DEFINE_GENERAL(f, way)                                                                     \
    static avk_status f##_##way##_general(const avk_call *call) {                                  \
        return way##_general(call, &(f));                                                          \
    }
#define TILED(title, f, program, needs)                                                            \
    {.name = (title),                                                                              \
     .layout = (needs),                                                                            \
     .accepts = f##_##program##_fits,                                                              \
     .run = f##_##program##_run}
#define PIXELS(f)                                                                                  \
    {.name = "pixels",                                                                             \
     .layout = AVK_UNIT_CHANNELS,                                                                  \
     .accepts = f##_pixels_fits,                                                                   \
     .run = f##_pixels_run,                                                                        \
     .except = any_output}
#define GENERAL(f, way)                                                                            \
    {.name = "general", .accepts = avk_cl_takes_type, .run = f##_##way##_general}

#define DEFINE_FAMILY(f)                                                                           \
    DEFINE_TILED(f, forward, pixels)                                                               \
    DEFINE_TILED(f, forward, tiles)                                                                \
    DEFINE_TILED(f, backward, backward_tiles)                                                      \
    DEFINE_GENERAL(f, forward)                                                                     \
    DEFINE_GENERAL(f, backward)                                                                    \
    const avk_cl_op avk_opencl_##f##_backward = {                                                  \
        .kernels =                                                                                 \
            KERNELS(TILED("tiles", f, backward_tiles, AVK_UNIT_ROWS), GENERAL(f, backward)),       \
        .programs = PROGRAMS(&(f).backward_tiles, &(f).general),                                   \
    }

DEFINE_FAMILY(costvol);
DEFINE_FAMILY(correlation);
DEFINE_TILED(correlation, forward, bands)

const avk_cl_op avk_opencl_costvol = {
    .kernels = KERNELS(TILED("tiles", costvol, tiles, AVK_UNIT_ROWS), PIXELS(costvol),
                       GENERAL(costvol, forward)),
    .programs = PROGRAMS(&costvol.pixels, &costvol.tiles, &costvol.general),
};

const avk_cl_op avk_opencl_correlation = {
    .kernels = KERNELS(TILED("bands", correlation, bands, AVK_UNIT_ROWS),
                       TILED("tiles", correlation, tiles, AVK_UNIT_ROWS), PIXELS(correlation),
                       GENERAL(correlation, forward)),
    .programs =
        PROGRAMS(&correlation.pixels, &correlation.bands, &correlation.tiles, &correlation.general),
};
