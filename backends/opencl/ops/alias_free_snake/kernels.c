#include "backends/opencl/channel_sums.h"
#include "core/ops/alias_free_snake.h"

extern const char avk_sine_cl[], avk_alias_free_snake_arithmetic_cl[],
    avk_alias_free_snake_general_cl[], avk_alias_free_snake_tiles_cl[];

enum { RUN = 32, STEPS = 6, LONGEST_RUN = 240, ITEMS_PER_UNIT = 2048 };
enum { ITEMS = 128, ITERATIONS = 3, TILE = 4 * (ITERATIONS * ITEMS - 4), TILE_SUMS = 4 };
enum { SHORT_ROW = 192, ROWS_PER_UNIT = 48 };

/* Tiles may start before a row, and backward's last pairs belong to samples beyond it. */
enum { HEAD_START = 3, OVERHANG = 3 };

#define ARITHMETIC                                                                                 \
    DEFINITION(AVK_SNAKE_EPSILON), DEFINITION(AVK_SNAKE_TAPS), DEFINITION(AVK_KAISER_FILTER),      \
        avk_sine_cl, avk_alias_free_snake_arithmetic_cl
#define FORM(causal)                                                                               \
    CONSTANT_AS(UP_CENTRE, AVK_UP_CENTRE(causal)), CONSTANT_AS(DOWN_CENTRE, AVK_DOWN_CENTRE(causal))

#define GENERAL(causal)                                                                            \
    {.name = "alias_free_snake/general",                                                           \
     .sources = SOURCES(ARITHMETIC, avk_channel_sums_cl, avk_alias_free_snake_general_cl),         \
     .constants = CONSTANTS(FORM(causal), CONSTANT(RUN), CONSTANT(STEPS))}
#define TILES(causal)                                                                              \
    {.name = "alias_free_snake/tiles",                                                             \
     .sources = SOURCES(ARITHMETIC, avk_alias_free_snake_tiles_cl),                                \
     .constants =                                                                                  \
         CONSTANTS(FORM(causal), CONSTANT(ITERATIONS), CONSTANT(TILE), CONSTANT(TILE_SUMS)),       \
     .group = ITEMS}

/* One for each avk_causal. */
static const avk_cl_program general[] = {GENERAL(AVK_CAUSAL_NONE), GENERAL(AVK_CAUSAL_DOWN),
                                         GENERAL(AVK_CAUSAL_BOTH)};
static const avk_cl_program tiles[] = {TILES(AVK_CAUSAL_NONE), TILES(AVK_CAUSAL_DOWN),
                                       TILES(AVK_CAUSAL_BOTH)};

#define EVERY_PROGRAM                                                                              \
    PROGRAMS(&tiles[0], &general[0], &tiles[1], &general[1], &tiles[2], &general[2])

#define PARAMETERS(op)                                                                             \
    TENSOR((op)->alpha), TENSOR((op)->beta), TENSOR((op)->up), TENSOR((op)->down),                 \
        TENSOR((op)->bias), INT((op)->linear_scale)

static int64_t row_count(const avk_tensor *input) {
    return input->shape[0] * input->shape[1];
}

static bool has_unit_rows(const avk_tensor *tensor) {
    return !avk_present(tensor) || tensor->strides[2] == 1;
}

/* A tile costs half as much empty as full. With few rows, `general` has the longer latency. */
static bool suits_tiles(const avk_call *call, const avk_tensor *input) {
    return input->shape[2] >= SHORT_ROW ||
           row_count(input) <= avk_cl_device_of(call->device)->compute_units * ROWS_PER_UNIT;
}

static bool forward_fits(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    return suits_tiles(call, &op->input) && has_unit_rows(&op->input) &&
           has_unit_rows(&op->output) &&
           avk_cl_fits(call, &tiles[op->causal],
                       row_count(&op->input) * avk_ceil_div(HEAD_START + op->input.shape[2], TILE));
}

static avk_status forward_tiles(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    const int64_t pieces = avk_ceil_div(HEAD_START + op->input.shape[2], TILE);
    return avk_cl_launch_groups(call, &tiles[op->causal], "forward", row_count(&op->input) * pieces,
                                TENSOR(op->input), PARAMETERS(op), TENSOR(op->output), INT(pieces));
}

static avk_status forward_general(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    const int64_t filling = avk_cl_device_of(call->device)->compute_units * ITEMS_PER_UNIT;
    const int64_t run = avk_round_up(
        avk_min(avk_max(avk_element_count(&op->input) / filling, RUN), LONGEST_RUN), STEPS);
    const int64_t runs = avk_ceil_div(op->input.shape[2], run);
    return avk_cl_launch_items(call, &general[op->causal], "forward", row_count(&op->input) * runs,
                               TENSOR(op->input), PARAMETERS(op), TENSOR(op->output), LONG(runs),
                               INT(run));
}

const avk_cl_op avk_opencl_alias_free_snake = {
    .kernels = KERNELS({.name = "tiles", .accepts = forward_fits, .run = forward_tiles},
                       {.name = "general", .accepts = avk_cl_takes_type, .run = forward_general}),
    .programs = EVERY_PROGRAM,
};

/* How backward cuts up a row, and where the pieces leave their sums for the parameters. */
typedef struct division {
    int64_t pieces;
    avk_tensor sums; /* absent if neither gradient is asked for */
    size_t bytes;
} division;

static division divide(const avk_call *call, bool tiled) {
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
    return avk_cl_launch_items(call, &general[op->causal], "finish", avk_cl_channel_items(&d->sums),
                               TENSOR(d->sums), PARAMETERS(op), TENSOR(op->grad_alpha),
                               TENSOR(op->grad_beta));
}

static bool backward_fits(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    return suits_tiles(call, &op->input) && has_unit_rows(&op->input) &&
           has_unit_rows(&op->grad_output) && has_unit_rows(&op->grad_input) &&
           avk_cl_fits(call, &tiles[op->causal],
                       row_count(&op->input) * divide(call, /*tiled=*/true).pieces);
}

static size_t tiles_workspace(const avk_call *call) {
    return divide(call, /*tiled=*/true).bytes;
}

static avk_status backward_tiles(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const division d = divide(call, /*tiled=*/true);
    AVK_TRY(avk_cl_launch_groups(call, &tiles[op->causal], "backward",
                                 row_count(&op->input) * d.pieces, TENSOR(op->grad_output),
                                 TENSOR(op->input), PARAMETERS(op), TENSOR(op->grad_input),
                                 TENSOR(d.sums), INT(d.pieces)));
    return finish(call, &d);
}

static size_t general_workspace(const avk_call *call) {
    return divide(call, /*tiled=*/false).bytes;
}

static avk_status backward_general(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const division d = divide(call, /*tiled=*/false);
    AVK_TRY(avk_cl_launch_items(call, &general[op->causal], "backward",
                                row_count(&op->input) * d.pieces, TENSOR(op->grad_output),
                                TENSOR(op->input), PARAMETERS(op), TENSOR(op->grad_input),
                                TENSOR(d.sums), LONG(d.pieces)));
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
    .programs = EVERY_PROGRAM,
};
