/* output = sum over taps of weight x bilinear(input, tap's place + offset), and the gradients of
 * the weights and offsets.
 *
 * The input is first copied to quads (see cells.h), with its edges repeated. An item is a piece of
 * an output row. It takes one tap at a time, so that only three rows of the large operands are
 * being read at once, and prefetches the next tap's. */
#include "backends/cpu/ops/adacof/adacof.h"

enum { PIECE = 256, VECTORS = PIECE / LANES };

typedef struct job {
    const avk_tensor *input, *weight, *offset_y, *offset_x;
    int64_t dilation, side, groups;
    int64_t pitch, plane; /* cells in a row of the copy, and in one group's image */
    tiling tiling;
    const void *desc;
    quad *copy;
    void *scratch;
} job;

static job plan(const avk_call *call, job j) {
    const int64_t *image = j.input->shape, *taps = j.weight->shape;
    j.side = avk_square_side(taps[1]);
    j.groups = avk_ceil_div(image[1], QUAD);
    j.pitch = avk_round_up(image[3], LANES) + 2;
    j.plane = (image[2] + 2) * j.pitch;
    j.tiling = (tiling){taps[0] * taps[2] * avk_ceil_div(taps[3], PIECE), j.groups * PIECE * QUAD};
    j.desc = call->desc;
    return j;
}

#define PLAN(call, op)                                                                             \
    plan(call, (job){&(op)->input, &(op)->weight, &(op)->offset_y, &(op)->offset_x, (op)->dilation})

static void copy_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const int64_t height = j->input->shape[2], width = j->input->shape[3];
    for (int64_t item = begin; item < end; item++) {
        int64_t rest = item;
        const int64_t y = avk_min(avk_max(split(&rest, height + 2) - 1, 0), height - 1);
        const channel_rows input =
            channel_rows_of(j->input, rest / j->groups, rest % j->groups * QUAD, y);
        quad *cells = j->copy + item * j->pitch + 1;
        for (int64_t x = 0; x < width; x += LANES) {
            vec channels[QUAD];
            get_channels(channels, QUAD, &input, x);
            to_cells(cells + x, QUAD, channels);
        }
        cells[-1] = cells[0];
        cells[width] = cells[width - 1];
    }
}

typedef struct piece {
    int64_t n, y, x, columns;
} piece;

static piece piece_at(const job *j, int64_t item) {
    const int64_t *shape = j->weight->shape;
    piece p = {.x = split(&item, avk_ceil_div(shape[3], PIECE)) * PIECE};
    p.y = split(&item, shape[2]);
    p.n = item;
    p.columns = avk_min(PIECE, shape[3] - p.x);
    return p;
}

/* One tap of a piece. */
typedef struct tap {
    channel_rows weight, offset_y, offset_x;
    float y, x;
} tap;

INLINE channel_rows row_in(const avk_tensor *t, const piece *p, int64_t plane) {
    channel_rows r = channel_rows_of(t, p->n, plane, p->y);
    r.first = advanced(r.first, p->x * r.apart);
    r.width = p->columns;
    return r;
}

INLINE tap tap_of(const job *j, const piece *p, int64_t index) {
    const int64_t y = p->y + index / j->side * j->dilation,
                  x = p->x + index % j->side * j->dilation;
    return (tap){row_in(j->weight, p, index), row_in(j->offset_y, p, index),
                 row_in(j->offset_x, p, index), (float)y, (float)x};
}

INLINE void prefetch_tap(const tap *t, int64_t x) {
    prefetch_near(address_of(t->weight.first, x * t->weight.apart));
    prefetch_near(address_of(t->offset_y.first, x * t->offset_y.apart));
    prefetch_near(address_of(t->offset_x.first, x * t->offset_x.apart));
}

/* A vector of pixels of one tap. */
typedef struct samples {
    span down, across;
    vec weight;
    ivec cell;
} samples;

INLINE samples samples_of(const job *j, const tap *t, int64_t x) {
    const int64_t *shape = j->input->shape;
    samples s = {span_of(get_first(&t->offset_y, x), splat(t->y), shape[2]),
                 span_of(get_first(&t->offset_x, x), lane_numbers() + (t->x + (float)x), shape[3]),
                 get_first(&t->weight, x)};
    s.cell = (to_int(s.down.first) + 1) * (int32_t)j->pitch + to_int(s.across.first) + 1;
    return s;
}

INLINE const quad *image_of(const job *j, const piece *p, int64_t group) {
    return j->copy + (p->n * j->groups + group) * j->plane;
}

/* `sums` is [group, PIECE]. */
static void add_tap(const job *j, const piece *p, int64_t index, quad *sums) {
    const tap t = tap_of(j, p, index), next = tap_of(j, p, (index + 1) % j->weight->shape[1]);
    const int64_t columns = p->columns, pitch = j->pitch;
    footprints all[VECTORS];
    for (int64_t x = 0; x < columns; x += LANES) {
        const samples s = samples_of(j, &t, x);
        all[x / LANES].cell.ints = s.cell;
        weigh_corners(&all[x / LANES], s.down, s.across, s.weight);
    }
    for (int64_t group = 0; group < j->groups; group++, sums += PIECE) {
        const quad *upper = image_of(j, p, group), *lower = upper + pitch;
        for (int64_t x = 0; x < columns; x += LANES) {
            const footprints *f = &all[x / LANES];
            prefetch_tap(&next, x);
            UNROLLED(lane, LANES) {
                const size_t cell = (uint32_t)f->cell.int_at[lane];
                quad sum = upper[cell] * f->shares[0].at[lane];
                sum = qfma(upper[cell + 1], f->shares[1].at[lane], sum);
                sum = qfma(lower[cell], f->shares[2].at[lane], sum);
                sums[x + lane] += qfma(lower[cell + 1], f->shares[3].at[lane], sum);
            }
        }
    }
}

static void forward_pieces(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_adacof_desc *op = j->desc;
    quad *sums = scratch_of(j->scratch, &j->tiling, thread);
    for (int64_t item = begin; item < end; item++) {
        const piece p = piece_at(j, item);
        memset(sums, 0, scratch_bytes(&j->tiling));
        for (int64_t index = 0; index < j->weight->shape[1]; index++) add_tap(j, &p, index, sums);
        for (int64_t group = 0; group < j->groups; group++) {
            const channel_rows output = channel_rows_of(&op->output, p.n, group * QUAD, p.y);
            for (int64_t x = 0; x < p.columns; x += LANES) {
                vec channels[QUAD];
                from_cells(channels, QUAD, sums + group * PIECE + x);
                put_channels(&output, QUAD, p.x + x, channels);
            }
        }
    }
}

/* For each corner of a vector of pixels, the sum over c of grad[c] input[c]. */
INLINE void correlate(vec *dots, const job *j, const piece *p, lanes cells, const quad *grads) {
    quad products[CORNERS][LANES];
    int64_t group = 0;
    do {
        const quad *upper = image_of(j, p, group), *lower = upper + j->pitch;
        for (int lane = 0; lane < LANES; lane++)
            UNROLLED(k, CORNERS) {
                const quad term = (k < 2 ? upper : lower)[cells.int_at[lane] + k % 2] *
                                  grads[group * PIECE + lane];
                products[k][lane] = group ? products[k][lane] + term : term;
            }
    } while (++group < j->groups);
    UNROLLED(k, CORNERS) {
        vec channels[QUAD];
        from_cells(channels, QUAD, products[k]);
        dots[k] = (channels[0] + channels[1]) + (channels[2] + channels[3]);
    }
}

INLINE vec mix(vec first, vec second, vec fraction) {
    return vfma(fraction, second, (1 - fraction) * first);
}

static void differentiate_tap(const job *j, const piece *p, int64_t index, const quad *grads) {
    const avk_adacof_backward_desc *op = j->desc;
    const avk_tensor *outputs[] = {&op->grad_weight, &op->grad_offset_y, &op->grad_offset_x};
    const tap t = tap_of(j, p, index), next = tap_of(j, p, (index + 1) % j->weight->shape[1]);
    channel_rows rows[3] = {0};
    UNROLLED(i, 3)
        if (avk_present(outputs[i]))
            rows[i] = streaming_rows(row_in(outputs[i], p, index),
                                     outputs[i]->strides[3] == 1 && worth_streaming(outputs[i]));
    for (int64_t x = 0; x < p->columns; x += LANES) {
        const samples s = samples_of(j, &t, x);
        prefetch_tap(&next, x);
        vec dots[CORNERS];
        correlate(dots, j, p, (lanes){.ints = s.cell}, grads + x);
        const vec upper = mix(dots[0], dots[1], s.across.fraction);
        const vec lower = mix(dots[2], dots[3], s.across.fraction);
        const vec results[] = {mix(upper, lower, s.down.fraction), (lower - upper) * s.weight,
                               mix(dots[1] - dots[0], dots[3] - dots[2], s.down.fraction) *
                                   s.weight};
        UNROLLED(i, 3)
            if (rows[i].first.data) put_first(&rows[i], x, results[i]);
    }
}

static void backward_pieces(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_adacof_backward_desc *op = j->desc;
    quad *grads = scratch_of(j->scratch, &j->tiling, thread);
    for (int64_t item = begin; item < end; item++) {
        const piece p = piece_at(j, item);
        for (int64_t group = 0; group < j->groups; group++) {
            const channel_rows grad = channel_rows_of(&op->grad_output, p.n, group * QUAD, p.y);
            for (int64_t x = 0; x < p.columns; x += LANES) {
                vec channels[QUAD];
                get_channels(channels, QUAD, &grad, p.x + x);
                to_cells(grads + group * PIECE + x, QUAD, channels);
            }
        }
        for (int64_t index = 0; index < j->weight->shape[1]; index++)
            differentiate_tap(j, &p, index, grads);
    }
}

/* Coordinates are exact as floats, and cell numbers 32-bit. */
static bool fits(const avk_call *call, job j) {
    const int64_t *image = j.input->shape, *taps = j.weight->shape;
    return fits_float(call) && j.plane <= INT32_MAX &&
           avk_max(avk_max(image[2], image[3]), avk_max(taps[2], taps[3])) <= MAX_COORDINATE;
}

static size_t workspace_for(const avk_call *call, job j) {
    const int64_t cells = j.input->shape[0] * j.groups * j.plane;
    return workspace_of(call, &j.tiling) + (size_t)cells * sizeof(quad);
}

static void sample_all(const avk_call *call, job j, avk_range_body *body) {
    enum { COST_PER_QUAD = 15 };
    const int64_t *image = j.input->shape, *taps = j.weight->shape;
    j.scratch = call->workspace;
    j.copy = (quad *)((char *)call->workspace + workspace_of(call, &j.tiling));
    avk_parallel_for(call, image[0] * j.groups * (image[2] + 2), 4 * j.pitch, copy_rows, &j);
    avk_parallel_for(call, j.tiling.items,
                     COST_PER_QUAD * taps[1] * j.groups * avk_min(taps[3], PIECE), body, &j);
}

static bool forward_accepts(const avk_call *call) {
    return fits(call, PLAN(call, (const avk_adacof_desc *)call->desc));
}

static size_t forward_workspace(const avk_call *call) {
    return workspace_for(call, PLAN(call, (const avk_adacof_desc *)call->desc));
}

static void forward(const avk_call *call) {
    sample_all(call, PLAN(call, (const avk_adacof_desc *)call->desc), forward_pieces);
}

static bool wants_taps(const avk_adacof_backward_desc *op) {
    return avk_present(&op->grad_weight) || avk_present(&op->grad_offset_y) ||
           avk_present(&op->grad_offset_x);
}

static bool backward_accepts(const avk_call *call) {
    const avk_adacof_backward_desc *op = call->desc;
    return fits(call, PLAN(call, op)) && can_cut_bands(&op->input);
}

static size_t backward_workspace(const avk_call *call) {
    const avk_adacof_backward_desc *op = call->desc;
    const size_t for_taps = wants_taps(op) ? workspace_for(call, PLAN(call, op)) : 0;
    const size_t for_input = avk_present(&op->grad_input) ? adacof_input_workspace(call) : 0;
    return for_taps > for_input ? for_taps : for_input;
}

static void backward(const avk_call *call) {
    const avk_adacof_backward_desc *op = call->desc;
    if (wants_taps(op)) sample_all(call, PLAN(call, op), backward_pieces);
    if (avk_present(&op->grad_input)) adacof_input_gradient(call);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, adacof, forward, AVK_FLUSH_SUBNORMALS,
                  .accepts = forward_accepts, .workspace = forward_workspace);
DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, adacof_backward, backward, AVK_FLUSH_SUBNORMALS,
                  .accepts = backward_accepts, .workspace = backward_workspace);
