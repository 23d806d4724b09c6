#include <math.h>

#include "backends/opencl/compact.h"
#include "backends/opencl/scatter.h"
#include "core/ops/correlation_lookup.h"

extern const char avk_correlation_lookup_windows_cl[], avk_correlation_lookup_general_cl[],
    avk_correlation_lookup_boxes_cl[], avk_correlation_lookup_tiles_cl[],
    avk_correlation_lookup_features_cl[];

enum { RUN = 8, TILE_H = 4, TILE_W = 8, GROUP = 4 * TILE_H * TILE_W };

#define BOXES avk_correlation_lookup_windows_cl, avk_correlation_lookup_boxes_cl

/* The tiled kernels take their small steps from `compact`. */
DEFINE_BOTH_PROGRAMS(correlation_lookup,
                     SOURCES(avk_correlation_lookup_windows_cl, avk_scatter_cl,
                             avk_correlation_lookup_general_cl),
                     CONSTANT(RUN), SCATTER_CONSTANTS);

static const avk_cl_program tiles = {
    .name = "correlation_lookup/tiles",
    .sources = SOURCES(BOXES, avk_correlation_lookup_tiles_cl),
    .constants = CONSTANTS(COMPACT_CONSTANT, CONSTANT(TILE_H), CONSTANT(TILE_W)),
    .group = GROUP,
};
static const avk_cl_program features = {
    .name = "correlation_lookup/features",
    .sources = SOURCES(BOXES, avk_scatter_cl, avk_correlation_lookup_features_cl),
    .constants = CONSTANTS(COMPACT_CONSTANT, CONSTANT(TILE_H), CONSTANT(TILE_W), SCATTER_CONSTANTS),
    .group = GROUP,
};

static const avk_cl_program *steps(bool is_tiled) {
    return is_tiled ? &compact : &general;
}

typedef struct lookup {
    const avk_tensor *one, *coords, *levels;
    avk_tensor cells;
    int count, side;
    int64_t queries;
    double scale;
    size_t bytes;
} lookup;

#define LOOKUP(call, op, windows)                                                                  \
    lookup_of(call, &(op)->one, &(op)->coords, (op)->levels, &(op)->windows)
#define LEVEL(l, depth)                                                                            \
    TENSOR(*(l)->coords), TENSOR((l)->levels[depth]), TENSOR((l)->cells), INT(depth), INT((l)->side)

static lookup lookup_of(const avk_call *call, const avk_tensor *one, const avk_tensor *coords,
                        const avk_tensor *levels, const avk_tensor *windows) {
    const int64_t *shape = one->shape;
    lookup l = {one,
                coords,
                levels,
                .count = avk_lookup_levels(levels),
                .side = avk_lookup_side(levels, windows),
                .queries = shape[0] * shape[2] * shape[3],
                .scale = 1 / sqrt((double)shape[1])};
    l.cells = avk_cl_carve(call, &l.bytes, shape[0], (int64_t)(l.side + 1) * (l.side + 1), shape[2],
                           shape[3]);
    return l;
}

static int64_t tile_count(const avk_tensor *one) {
    return one->shape[0] * avk_ceil_div(one->shape[2], TILE_H) *
           avk_ceil_div(one->shape[3], TILE_W);
}

static int64_t feature_groups(const avk_tensor *one) {
    return tile_count(one) * avk_ceil_div(one->shape[1], GROUP);
}

static bool forward_fits(const avk_call *call) {
    const avk_correlation_lookup_desc *op = call->desc;
    return avk_cl_is_compact(call, AVK_OP_correlation_lookup) &&
           avk_cl_fits(call, &tiles, tile_count(&op->one));
}

static bool backward_fits(const avk_call *call) {
    const avk_correlation_lookup_backward_desc *op = call->desc;
    return avk_cl_is_compact(call, AVK_OP_correlation_lookup_backward) &&
           avk_cl_fits(call, &features, feature_groups(&op->one)) &&
           (!avk_present(&op->grad_coords) || avk_cl_fits(call, &tiles, tile_count(&op->one)));
}

static avk_status multiply(const avk_call *call, const lookup *l, int depth, bool is_tiled) {
    if (!is_tiled)
        return avk_cl_launch_items(call, &general, "multiply", avk_element_count(&l->cells),
                                   TENSOR(*l->one), LEVEL(l, depth));
    return avk_cl_launch_groups(
        call, &tiles, "multiply", tile_count(l->one), TENSOR(*l->one), LEVEL(l, depth),
        INT(avk_cl_has_channel_runs(l->one, 4) && avk_cl_has_channel_runs(&l->levels[depth], 4)));
}

static lookup forward_of(const avk_call *call) {
    const avk_correlation_lookup_desc *op = call->desc;
    return LOOKUP(call, op, output);
}

static avk_status forward(const avk_call *call, bool is_tiled) {
    const avk_correlation_lookup_desc *op = call->desc;
    const lookup l = forward_of(call);
    for (int depth = 0; depth < l.count; depth++) {
        AVK_TRY(multiply(call, &l, depth, is_tiled));
        AVK_TRY(avk_cl_launch_items(call, steps(is_tiled), "blend", l.queries * l.side,
                                    TENSOR(op->output), LEVEL(&l, depth), FLOAT(l.scale)));
    }
    return AVK_OK;
}

/* The backward's workspace: the cells, then a gradient's totals and a level's sums, as [N, H, W,
 * C]. */
typedef struct plan {
    lookup lookup;
    avk_tensor totals;
    avk_cl_scatter scatters[AVK_LOOKUP_LEVELS];
} plan;

static plan plan_of(const avk_call *call) {
    const avk_correlation_lookup_backward_desc *op = call->desc;
    const int64_t *shape = op->one.shape;
    plan p = {LOOKUP(call, op, grad_output)};
    p.totals = avk_cl_carve(call, &p.lookup.bytes, shape[0], shape[2], shape[3],
                            avk_present(&op->grad_one) ? avk_max(shape[1], 2) : 2);
    const size_t start = p.lookup.bytes;
    for (int depth = 0; depth < p.lookup.count; depth++) {
        size_t end = start;
        avk_tensor pixels = op->grad_levels[depth];
        if (avk_present(&pixels)) avk_move_dim(&pixels, 1, 3);
        p.scatters[depth] =
            avk_cl_scatter_into(call, &end, &pixels, op->deterministic, shape[2] * shape[3]);
        if (end > p.lookup.bytes) p.lookup.bytes = end;
    }
    return p;
}

static lookup backward_of(const avk_call *call) {
    return plan_of(call).lookup;
}

static avk_status add_features(const avk_call *call, const plan *p, int depth, bool is_tiled) {
    static const avk_tensor absent;
    const avk_correlation_lookup_backward_desc *op = call->desc;
    const lookup *l = &p->lookup;
    const avk_cl_scatter *s = &p->scatters[depth];
    const int64_t *shape = op->one.shape,
                  items = is_tiled ? feature_groups(&op->one) * GROUP
                                   : shape[0] * shape[1] * shape[2] * avk_ceil_div(shape[3], RUN);
    AVK_TRY(avk_cl_launch_items(call, steps(is_tiled), "weigh", avk_element_count(&l->cells),
                                TENSOR(op->grad_output), LEVEL(l, depth), FLOAT(l->scale)));
    AVK_TRY(avk_cl_clear_sums(call, steps(is_tiled), s));
    for (int pass = s->first_pass; pass <= s->last_pass; pass++)
        AVK_TRY(avk_cl_launch_items(
            call, is_tiled ? &features : &general, "features", items, TENSOR(op->one),
            LEVEL(l, depth), SUMS(*s, pass),
            TENSOR(*(pass == s->last_pass && avk_present(&op->grad_one) ? &p->totals : &absent)),
            TENSOR(*(depth == l->count - 1 ? &op->grad_one : &absent))));
    return avk_cl_finish_sums(call, steps(is_tiled), s);
}

static avk_status backward(const avk_call *call, bool is_tiled) {
    static const avk_tensor absent;
    const avk_correlation_lookup_backward_desc *op = call->desc;
    const plan p = plan_of(call);
    const lookup *l = &p.lookup;
    for (int depth = 0; avk_present(&op->grad_coords) && depth < l->count; depth++) {
        AVK_TRY(multiply(call, l, depth, is_tiled));
        AVK_TRY(avk_cl_launch_items(call, steps(is_tiled), "slopes", l->queries,
                                    TENSOR(op->grad_output), LEVEL(l, depth), FLOAT(l->scale),
                                    TENSOR(p.totals),
                                    TENSOR(*(depth == l->count - 1 ? &op->grad_coords : &absent))));
    }
    for (int depth = 0; depth < l->count; depth++)
        if (avk_present(&op->grad_one) || avk_present(&op->grad_levels[depth]))
            AVK_TRY(add_features(call, &p, depth, is_tiled));
    return AVK_OK;
}

#define DEFINE_OP(op, way, ...)                                                                    \
    static size_t way##_workspace(const avk_call *call) {                                          \
        return way##_of(call).bytes;                                                               \
    }                                                                                              \
    static avk_status way##_tiles(const avk_call *call) {                                          \
        return way(call, /*is_tiled=*/true);                                                       \
    }                                                                                              \
    static avk_status way##_general(const avk_call *call) {                                        \
        return way(call, /*is_tiled=*/false);                                                      \
    }                                                                                              \
    const avk_cl_op avk_opencl_##op = {                                                            \
        .kernels = KERNELS({.name = "tiles",                                                       \
                            .accepts = way##_fits,                                                 \
                            .workspace = way##_workspace,                                          \
                            .run = way##_tiles},                                                   \
                           {.name = "general",                                                     \
                            .accepts = avk_cl_takes_type,                                          \
                            .workspace = way##_workspace,                                          \
                            .run = way##_general}),                                                \
        .programs = PROGRAMS(__VA_ARGS__, &compact, &general),                                     \
    }

DEFINE_OP(correlation_lookup, forward, &tiles);
DEFINE_OP(correlation_lookup_backward, backward, &tiles, &features);
