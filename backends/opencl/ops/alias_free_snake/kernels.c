#include "backends/opencl/program.h"
#include "core/ops/alias_free_snake.h"

extern const char avk_alias_free_snake_arithmetic_cl[], avk_alias_free_snake_general_cl[],
    avk_alias_free_snake_tiles_cl[];

enum { RUN = 32 };
enum { ITEMS = 128, ITERATIONS = 3, TILE = 4 * (ITERATIONS * ITEMS - 4), TILE_SUMS = 4 };

/* Tiles may start before a row, and backward's last pairs belong to samples beyond it. */
enum { HEAD_START = 3, OVERHANG = 3 };

#define ARITHMETIC                                                                                 \
    DEFINITION(AVK_SNAKE_EPSILON), DEFINITION(AVK_SNAKE_TAPS), DEFINITION(AVK_KAISER_FILTER),      \
        avk_alias_free_snake_arithmetic_cl

static const avk_cl_program general = {
    .name = "alias_free_snake/general",
    .sources = SOURCES(ARITHMETIC, avk_alias_free_snake_general_cl),
    .constants = CONSTANTS(CONSTANT(RUN)),
};
static const avk_cl_program tiles = {
    .name = "alias_free_snake/tiles",
    .sources = SOURCES(ARITHMETIC, avk_alias_free_snake_tiles_cl),
    .constants = CONSTANTS(CONSTANT(ITERATIONS), CONSTANT(TILE), CONSTANT(TILE_SUMS)),
    .group = ITEMS,
};

#define PARAMETERS(op)                                                                             \
    TENSOR((op)->alpha), TENSOR((op)->beta), TENSOR((op)->up), TENSOR((op)->down),                 \
        INT((op)->linear_scale)

static int64_t row_count(const avk_tensor *input) {
    return input->shape[0] * input->shape[1];
}

static bool has_unit_rows(const avk_tensor *tensor) {
    return !avk_present(tensor) || tensor->strides[2] == 1;
}

static bool forward_fits(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    return has_unit_rows(&op->input) && has_unit_rows(&op->output) &&
           avk_cl_fits(call, &tiles,
                       row_count(&op->input) * avk_ceil_div(HEAD_START + op->input.shape[2], TILE));
}

static avk_status forward_tiles(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    const int64_t pieces = avk_ceil_div(HEAD_START + op->input.shape[2], TILE);
    return avk_cl_launch_groups(call, &tiles, "forward", row_count(&op->input) * pieces,
                                TENSOR(op->input), PARAMETERS(op), TENSOR(op->output), INT(pieces));
}

static avk_status forward_general(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    const int64_t runs = avk_ceil_div(op->input.shape[2], RUN);
    return avk_cl_launch_items(call, &general, "forward", row_count(&op->input) * runs,
                               TENSOR(op->input), PARAMETERS(op), TENSOR(op->output), LONG(runs));
}

const avk_cl_op avk_opencl_alias_free_snake = {
    .kernels = KERNELS({.name = "tiles", .accepts = forward_fits, .run = forward_tiles},
                       {.name = "general", .accepts = avk_cl_takes_type, .run = forward_general}),
    .programs = PROGRAMS(&tiles, &general),
};

/* How backward cuts up a row, and where the pieces leave their sums for the parameters. */
typedef struct division {
    int64_t pieces;
    avk_tensor sums; /* absent if neither gradient is asked for */
    size_t bytes;
} division;

static division divide(const avk_call *call, const avk_cl_program *program) {
    const bool tiled = program == &tiles;
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    division d = {
        .pieces = avk_ceil_div((tiled ? HEAD_START : 0) + shape[2] + OVERHANG, tiled ? TILE : RUN)};
    if (avk_present(&op->grad_alpha) || avk_present(&op->grad_beta))
        d.sums =
            avk_cl_carve(call, &d.bytes, shape[1], shape[0], d.pieces * (tiled ? TILE_SUMS : 1), 2);
    return d;
}

static avk_status finish(const avk_call *call, const division *d) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    if (!avk_present(&d->sums)) return AVK_OK;
    return avk_cl_launch_groups(call, &general, "finish", op->input.shape[1], TENSOR(d->sums),
                                PARAMETERS(op), TENSOR(op->grad_alpha), TENSOR(op->grad_beta));
}

static bool backward_fits(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    return has_unit_rows(&op->input) && has_unit_rows(&op->grad_output) &&
           has_unit_rows(&op->grad_input) &&
           avk_cl_fits(call, &tiles, row_count(&op->input) * divide(call, &tiles).pieces);
}

static size_t tiles_workspace(const avk_call *call) {
    return divide(call, &tiles).bytes;
}

static avk_status backward_tiles(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const division d = divide(call, &tiles);
    AVK_TRY(avk_cl_launch_groups(call, &tiles, "backward", row_count(&op->input) * d.pieces,
                                 TENSOR(op->grad_output), TENSOR(op->input), PARAMETERS(op),
                                 TENSOR(op->grad_input), TENSOR(d.sums), INT(d.pieces)));
    return finish(call, &d);
}

static size_t general_workspace(const avk_call *call) {
    return divide(call, &general).bytes;
}

static avk_status backward_general(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const division d = divide(call, &general);
    AVK_TRY(avk_cl_launch_items(call, &general, "backward", row_count(&op->input) * d.pieces,
                                TENSOR(op->grad_output), TENSOR(op->input), PARAMETERS(op),
                                TENSOR(op->grad_input), TENSOR(d.sums), LONG(d.pieces)));
    return finish(call, &d);
}

const avk_cl_op avk_opencl_alias_free_snake_backward = {
    .kernels = KERNELS({.name = "tiles",
                        .accepts = backward_fits,
                        .workspace = tiles_workspace,
                        .run = backward_tiles},
                       {.name = "general",
                        .accepts = avk_cl_takes_type,
                        .workspace = general_workspace,
                        .run = backward_general}),
    .programs = PROGRAMS(&tiles, &general),
};
