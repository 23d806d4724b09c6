/* The lookup's gradients. That of coords follows from the dot products of dots.h. For the features,
 * a first pass gives each cell of each window its weight, the sum of grad times its shares:
 *
 *     grad_one[query] = sum of weight level[cell]        grad_level[cell] += weight one[query]
 *
 * An item is then a slab of one batch item's channels, so no two threads add to one sum. It works
 * on a copy of the levels as [pixel][slab], in which a window stays in the first-level cache. */
#include "backends/cpu/ops/correlation_lookup/dots.h"

enum { SLAB_VECTORS = 4, SLAB = SLAB_VECTORS * LANES };

typedef struct job {
    const avk_correlation_lookup_backward_desc *op;
    lookup lookup;
    tiling slabs;
    int64_t cells;  /* of a query, in all levels */
    float *weights; /* [query][level][row][column] */
    void *scratch;
} job;

static void coords_of_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *work = argument;
    const lookup *l = &work->lookup;
    const avk_tensor *grad = &work->op->grad_output;
    tile t;
    for (int64_t item = begin; item < end; item++) {
        open_tile(&t, l, item, thread);
        float sums[2][QUERIES] = {{0}}, grads[QUERIES] = {0};
        for (int level = 0, plane = 0; level < l->count; level++) {
            const shares s = multiply_level(&t, l, level);
            for (int sample = 0; sample < l->side * l->side; sample++, plane++) {
                for (int64_t r = 0; r < t.rows; r++)
                    for (int64_t x = 0; x < t.columns; x++)
                        grads[r * TILE + x] = element(row_of(grad, t.n, plane, t.top + r),
                                                      (t.left + x) * grad->strides[3]);
                for (int q = 0; q < QUERIES; q += LANES) {
                    vec at[2][2];
                    load_corners(at, &t, l->side, sample / l->side, sample % l->side, q);
                    const vec weight = load(grads + q) * load(s.factors + q) / (float)(1 << level);
                    const vec slopes[] = {
                        between(at[0][1] - at[0][0], at[1][1] - at[1][0], &s, 1, q),
                        between(at[1][0] - at[0][0], at[1][1] - at[0][1], &s, 0, q)};
                    UNROLLED(d, 2) store(sums[d] + q, vfma(weight, slopes[d], load(sums[d] + q)));
                }
            }
        }
        for (int d = 0; d < 2; d++) put_tile(&work->op->grad_coords, &t, d, sums[d]);
    }
}

static void weigh_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *work = argument;
    const lookup *l = &work->lookup;
    const avk_tensor *grad = &work->op->grad_output;
    const int64_t height = grad->shape[2], width = grad->shape[3], cells = l->side + 1;
    const float scale = 1 / sqrtf((float)l->one->shape[1]);
    memset(work->weights + begin * width * work->cells, 0,
           (size_t)((end - begin) * width * work->cells) * sizeof(float));
    for (int64_t query = begin * width; query < end * width; query++) {
        const int64_t n = query / width / height, y = query / width % height, x = query % width;
        float centre[2], *to = work->weights + query * work->cells;
        read_centre(centre, l->coords, n, y, x);
        row from = pixel_of(grad, n, y, x);
        for (int level = 0; level < l->count; level++, to += cells * cells) {
            const window w = window_of(centre, &l->levels[level], level, l->side);
            for (int i = 0; i < l->side; i++)
                for (int j = 0; j < l->side; j++, from = advanced(from, grad->strides[1])) {
                    const float g = element(from, 0) * scale, left = g * w.before[0],
                                right = g * w.after[0];
                    float *cell = to + j * cells + i;
                    cell[0] += left * w.before[1], cell[1] += right * w.before[1];
                    cell[cells] += left * w.after[1], cell[cells + 1] += right * w.after[1];
                }
        }
    }
}

/* A slab of a pixel's channels. */
typedef struct slab {
    vec at[SLAB_VECTORS];
} slab;

INLINE slab get_slab(const avk_tensor *t, int64_t n, int64_t first, int64_t y, int64_t x) {
    slab s;
    UNROLLED(v, SLAB_VECTORS)
        s.at[v] = first + v * LANES < t->shape[1] ? get_strided(pixel_of(t, n, y, x), t->strides[1],
                                                                first + v * LANES, t->shape[1])
                                                  : splat(0);
    return s;
}

static void put_slab(const avk_tensor *t, int64_t n, int64_t first, int64_t y, int64_t x,
                     const slab *s) {
    for (int64_t v = 0; v < SLAB_VECTORS && first + v * LANES < t->shape[1]; v++)
        put_strided(pixel_of(t, n, y, x), t->strides[1], first + v * LANES, t->shape[1], s->at[v]);
}

/* A level's pixel and its gradient. */
typedef struct pair {
    slab value, sum;
} pair;

INLINE void add_window(slab *own_sum, const slab *own, pair *level, int64_t width, const window *w,
                       const float *weights, int64_t cells) {
    for (int64_t y = w->begin[1]; w->is_visible && y < w->end[1]; y++) {
        slab line = {0};
        for (int64_t x = w->begin[0]; x < w->end[0]; x++) {
            const vec weight = splat(weights[(y - w->first[1]) * cells + x - w->first[0]]);
            pair *cell = level + y * width + x;
            UNROLLED(v, SLAB_VECTORS) {
                line.at[v] = vfma(weight, cell->value.at[v], line.at[v]);
                cell->sum.at[v] = vfma(weight, own->at[v], cell->sum.at[v]);
            }
        }
        UNROLLED(v, SLAB_VECTORS) own_sum->at[v] += line.at[v];
    }
}

static void do_slab(const job *work, int64_t n, int64_t first, pair *scratch) {
    const lookup *l = &work->lookup;
    const int64_t height = l->one->shape[2], width = l->one->shape[3], cells = l->side + 1;
    pair *levels[AVK_LOOKUP_LEVELS];
    for (int level = 0; level < l->count; level++) {
        const avk_tensor *image = &l->levels[level];
        levels[level] = scratch;
        for (int64_t y = 0; y < image->shape[2]; y++)
            for (int64_t x = 0; x < image->shape[3]; x++)
                *scratch++ = (pair){get_slab(image, n, first, y, x)};
    }
    const float *weights = work->weights + n * height * width * work->cells;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++) {
            const slab own = get_slab(l->one, n, first, y, x);
            slab sum = {0};
            float centre[2];
            read_centre(centre, l->coords, n, y, x);
            for (int level = 0; level < l->count; level++, weights += cells * cells) {
                const window w = window_of(centre, &l->levels[level], level, l->side);
                add_window(&sum, &own, levels[level], l->levels[level].shape[3], &w, weights,
                           cells);
            }
            if (avk_present(&work->op->grad_one))
                put_slab(&work->op->grad_one, n, first, y, x, &sum);
        }
    for (int level = 0; level < l->count; level++) {
        const avk_tensor *gradient = &work->op->grad_levels[level];
        for (int64_t y = 0; avk_present(gradient) && y < gradient->shape[2]; y++)
            for (int64_t x = 0; x < gradient->shape[3]; x++)
                put_slab(gradient, n, first, y, x, &levels[level][y * gradient->shape[3] + x].sum);
    }
}

static void do_slabs(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *work = argument;
    const int64_t slabs = avk_ceil_div(work->op->one.shape[1], SLAB);
    for (int64_t item = begin; item < end; item++)
        do_slab(work, item / slabs, item % slabs * SLAB,
                scratch_of(work->scratch, &work->slabs, thread));
}

static job job_of(const avk_call *call) {
    const avk_correlation_lookup_backward_desc *op = call->desc;
    job work = {op, lookup_of(&op->one, &op->coords, op->levels, &op->grad_output)};
    work.cells = (int64_t)work.lookup.count * (work.lookup.side + 1) * (work.lookup.side + 1);
    work.slabs.items = op->one.shape[0] * avk_ceil_div(op->one.shape[1], SLAB);
    for (int l = 0; l < work.lookup.count; l++)
        work.slabs.floats += op->levels[l].shape[2] * op->levels[l].shape[3] * 2 * SLAB;
    return work;
}

static size_t weights_bytes(const job *work) {
    const int64_t *shape = work->op->one.shape;
    return scratch_bytes(&(tiling){.floats = shape[0] * shape[2] * shape[3] * work->cells});
}

static size_t workspace(const avk_call *call) {
    const job work = job_of(call);
    const size_t for_coords = workspace_of(call, &work.lookup.tiling);
    const size_t for_features = avk_lookup_trains_features(work.op)
                                    ? weights_bytes(&work) + workspace_of(call, &work.slabs)
                                    : 0;
    return for_coords > for_features ? for_coords : for_features;
}

static void backward(const avk_call *call) {
    job work = job_of(call);
    const int64_t *shape = work.op->one.shape;
    work.lookup.workspace = work.weights = call->workspace;
    if (avk_present(&work.op->grad_coords))
        avk_parallel_for(call, work.lookup.tiling.items, tile_cost(&work.lookup), coords_of_tiles,
                         &work);
    if (!avk_lookup_trains_features(work.op)) return;
    work.scratch = (char *)call->workspace + weights_bytes(&work);
    avk_parallel_for(call, shape[0] * shape[2], 20 * shape[3] * work.cells, weigh_rows, &work);
    avk_parallel_for(call, work.slabs.items, 20 * shape[2] * shape[3] * work.cells, do_slabs,
                     &work);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, correlation_lookup_backward, backward, AVK_KEEP_SUBNORMALS,
                  .accepts = fits_float, .workspace = workspace);
