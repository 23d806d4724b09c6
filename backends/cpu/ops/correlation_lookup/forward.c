/* Each sample is the bilinear blend of four dot products. dots.h gives the tiling. */
#include "backends/cpu/ops/correlation_lookup/dots.h"

typedef struct job {
    lookup lookup;
    const avk_tensor *output;
} job;

static void do_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *work = argument;
    const lookup *l = &work->lookup;
    tile t;
    for (int64_t item = begin; item < end; item++) {
        open_tile(&t, l, item, thread);
        for (int level = 0, plane = 0; level < l->count; level++) {
            const shares s = multiply_level(&t, l, level);
            for (int sample = 0; sample < l->side * l->side; sample++, plane++) {
                float values[QUERIES];
                for (int q = 0; q < QUERIES; q += LANES) {
                    vec at[2][2];
                    load_corners(at, &t, l->side, sample / l->side, sample % l->side, q);
                    const vec upper = between(at[0][0], at[0][1], &s, 0, q),
                              lower = between(at[1][0], at[1][1], &s, 0, q);
                    store(values + q, between(upper, lower, &s, 1, q) * load(s.factors + q));
                }
                put_tile(work->output, &t, plane, values);
            }
        }
    }
}

static job job_of(const avk_call *call) {
    const avk_correlation_lookup_desc *op = call->desc;
    job work = {lookup_of(&op->one, &op->coords, op->levels, &op->output), &op->output};
    work.lookup.workspace = call->workspace;
    return work;
}

static size_t workspace(const avk_call *call) {
    const job work = job_of(call);
    return workspace_of(call, &work.lookup.tiling);
}

static void forward(const avk_call *call) {
    const job work = job_of(call);
    avk_parallel_for(call, work.lookup.tiling.items, tile_cost(&work.lookup), do_tiles, &work);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, correlation_lookup, forward, AVK_KEEP_SUBNORMALS,
                  .accepts = fits_float, .workspace = workspace);
