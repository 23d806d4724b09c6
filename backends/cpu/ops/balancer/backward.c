/* grad_input = g + |g| (slope (x - mean) + shift), with coefficients from each channel's moments.
 *
 * Both layouts are seen as [rows, channels, columns], channels last having one column, and are cut
 * into blocks by their shape alone. A first pass gives each block its own sums, which are then
 * added in a fixed order. They are kept in double, about the channel's first element, so that
 * neither a large mean nor a large scale costs accuracy; the conversion hides behind the loads. The
 * second pass walks backwards, to find the end of x still in the cache. */
#include "backends/cpu/vector/kernel.h"
#include "core/ops/balancer.h"

enum {
    BLOCK = 1 << 16,   /* elements */
    RUN = 1 << 13,     /* neighbours in memory that a block should take */
    MAX_SLAB = 1024,   /* channels in a block, whose sums stay in the first-level cache */
    LEAD = 1024,       /* elements; the hardware's prefetcher stops at each page's end */
    LEAST_TERMS = 128, /* for each channel of a block, so that the sums are small beside x */
};

typedef struct job {
    const avk_balancer_backward_desc *op;
    int64_t rows, channels, columns;
    int64_t block_rows, slab, block_columns;
    int64_t slabs, pieces, parts; /* each channel lies in `parts` blocks */
    int64_t pitch;                /* the channels, rounded up to whole vectors */
    double *sums, *squares;       /* [parts, pitch] */
    float *mean, *slope, *shift;  /* [pitch] */
    bool streams;
} job;

static job plan(const avk_call *call) {
    const avk_balancer_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    job j = {op, shape[0] * shape[1], shape[2], op->input.rank == 4 ? shape[3] : 1};
    j.block_columns = avk_min(j.columns, BLOCK);
    j.slab = avk_min(avk_min(j.channels, MAX_SLAB), avk_ceil_div(RUN, j.block_columns));
    j.block_rows = avk_ceil_div(avk_max(BLOCK / j.slab, LEAST_TERMS), j.block_columns);
    j.block_rows = avk_min(j.block_rows, j.rows);
    j.slabs = avk_ceil_div(j.channels, j.slab);
    j.pieces = avk_ceil_div(j.columns, j.block_columns);
    j.parts = avk_ceil_div(j.rows, j.block_rows) * j.pieces;
    j.pitch = avk_round_up(j.channels, LANES);
    return j;
}

typedef struct block {
    int64_t part, first_row, end_row, channel, channels, x, columns;
} block;

static block block_at(const job *j, int64_t item) {
    block b = {.channel = split(&item, j->slabs) * j->slab};
    b.part = item;
    b.x = split(&item, j->pieces) * j->block_columns;
    b.first_row = item * j->block_rows;
    b.end_row = avk_min(b.first_row + j->block_rows, j->rows);
    b.channels = avk_min(j->slab, j->channels - b.channel);
    b.columns = avk_min(j->block_columns, j->columns - b.x);
    return b;
}

INLINE row row_at(const avk_tensor *t, int64_t y, int64_t channel, int64_t x) {
    const int64_t inner = t->shape[0] == 1 ? y : y % t->shape[1];
    return advanced(row_of(t, inner == y ? 0 : y / t->shape[1], inner, channel), x);
}

static float origin_of(const job *j, int64_t channel) {
    return element(row_at(&j->op->input, 0, channel, 0), 0);
}

typedef struct moments {
    dvec sums[WIDE_PARTS], squares[WIDE_PARTS];
} moments;

INLINE void accumulate(moments *m, vec deviation) {
    UNROLLED(part, WIDE_PARTS) {
        const dvec wide = to_double(deviation, part);
        m->sums[part] += wide;
        m->squares[part] += wide * wide;
    }
}

/* Channels last: a lane is a channel. */
static void measure_across(const job *j, const block *b, double *sums, double *squares) {
    const int64_t channels = b->channels, vectors = avk_ceil_div(channels, LANES);
    vec origins[MAX_SLAB / LANES];
    moments of[MAX_SLAB / LANES];
    read_row(origins, 1, vectors, row_at(&j->op->input, 0, b->channel, 0), 0, channels);
    memset(of, 0, (size_t)vectors * sizeof *of);
    for (int64_t y = b->first_row; y < b->end_row; y++) {
        const row x = row_at(&j->op->input, y, b->channel, 0);
        for (int64_t v = 0; v < vectors; v++) {
            prefetch_near(address_of(x, v * LANES + LEAD));
            accumulate(&of[v], get_until(x, v * LANES, channels) - origins[v]);
        }
    }
    for (int64_t v = 0; v < vectors; v++) {
        memcpy(sums + v * LANES, of[v].sums, sizeof of[v].sums);
        memcpy(squares + v * LANES, of[v].squares, sizeof of[v].squares);
    }
}

/* Otherwise the lanes run along one channel's columns. */
static void measure_along(const job *j, const block *b, double *sums, double *squares) {
    const int64_t columns = b->columns;
    for (int64_t c = 0; c < b->channels; c++) sums[c] = squares[c] = 0;
    for (int64_t y = b->first_row; y < b->end_row; y++)
        for (int64_t c = 0; c < b->channels; c++) {
            const row x = row_at(&j->op->input, y, b->channel + c, b->x);
            const vec origin = splat(origin_of(j, b->channel + c));
            moments m = {0};
            int64_t at = 0;
            for (; at + LANES <= columns; at += LANES) {
                prefetch_near(address_of(x, at + LEAD));
                accumulate(&m, get(x, at) - origin);
            }
            if (at < columns) {
                const mask inside = below(lane_numbers(), splat((float)(columns - at)));
                accumulate(&m, pick(inside, get_until(x, at, columns) - origin, splat(0)));
            }
            sums[c] += total_of_parts(m.sums);
            squares[c] += total_of_parts(m.squares);
        }
}

static void measure_blocks(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t item = begin; item < end; item++) {
        const block b = block_at(j, item);
        const int64_t at = b.part * j->pitch + b.channel;
        if (j->op->input.rank == 3)
            measure_across(j, &b, j->sums + at, j->squares + at);
        else
            measure_along(j, &b, j->sums + at, j->squares + at);
    }
}

/* +1 above the limits and -1 below them; the upper one wins. */
static double side_of(double value, double least, double most) {
    return value > most ? 1 : -(value < least);
}

static void set_coefficients(const job *j, int64_t c, double sum, double squares) {
    const avk_balancer_backward_desc *op = j->op;
    const double tiny = AVK_BALANCER_EPSILON, count = (double)(j->rows * j->columns);
    const double offset = sum / count, mean = origin_of(j, c) + offset;
    const double spread = squares / count - offset * offset, variance = spread < 0 ? 0 : spread;
    const double second = variance + mean * mean, std = sqrt(variance < tiny ? tiny : variance);
    const double by_mean = side_of(mean / std, op->min_mean, op->max_mean) / (count * std);
    const double by_rms =
        second < tiny ? 0 : side_of(sqrt(second), op->min_rms, op->max_rms) / (count * second);
    const double slope = by_rms - (variance < tiny ? 0 : by_mean * mean / variance);
    const double shift = by_mean + by_rms * mean;
    const double scale =
        op->grad_scale / fmax(sqrt(slope * slope * variance + shift * shift), tiny);
    j->mean[c] = (float)mean;
    j->slope[c] = (float)(scale * slope);
    j->shift[c] = (float)(scale * (shift + slope * (j->mean[c] - mean)));
}

static void settle_channels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t part = 1; part < j->parts; part++)
        for (int64_t c = begin; c < end; c++) {
            j->sums[c] += j->sums[part * j->pitch + c];
            j->squares[c] += j->squares[part * j->pitch + c];
        }
    for (int64_t c = begin; c < end; c++) set_coefficients(j, c, j->sums[c], j->squares[c]);
}

/* With `across`, each column has the next channel's coefficients. */
INLINE void nudge_row(const job *j, int64_t y, int64_t c, int64_t first, int64_t count,
                      bool across) {
    const row x = row_at(&j->op->input, y, c, first), g = row_at(&j->op->grad_output, y, c, first);
    const row output = streaming(row_at(&j->op->grad_input, y, c, first), j->streams);
    const float *means = j->mean + c, *slopes = j->slope + c, *shifts = j->shift + c;
    vec mean = splat(*means), slope = splat(*slopes), shift = splat(*shifts);
    for (int64_t at = 0; at < count; at += LANES) {
        if (across) mean = load(means + at), slope = load(slopes + at), shift = load(shifts + at);
        prefetch_near(address_of(x, at + LEAD));
        prefetch_near(address_of(g, at + LEAD));
        const vec nudge = vfma(get_until(x, at, count) - mean, slope, shift);
        const vec grad = get_until(g, at, count);
        put_until(output, at, count, vfma(vabs(grad), nudge, grad));
    }
}

static void nudge_blocks(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t item = begin; item < end; item++) {
        const block b = block_at(j, j->parts * j->slabs - 1 - item);
        for (int64_t y = b.first_row; y < b.end_row; y++)
            if (j->op->input.rank == 3)
                nudge_row(j, y, b.channel, 0, b.channels, true);
            else
                for (int64_t c = b.channel; c < b.channel + b.channels; c++)
                    nudge_row(j, y, c, b.x, b.columns, false);
    }
}

static size_t workspace(const avk_call *call) {
    const job j = plan(call);
    return (size_t)j.pitch * (2 * (size_t)j.parts * sizeof(double) + 3 * sizeof(float));
}

static void backward(const avk_call *call) {
    enum { COST_PER_CHANNEL = 200 };
    job j = plan(call);
    j.sums = call->workspace;
    j.squares = j.sums + j.parts * j.pitch;
    j.mean = (float *)(j.squares + j.parts * j.pitch);
    j.slope = j.mean + j.pitch;
    j.shift = j.slope + j.pitch;
    j.streams =
        worth_streaming(&j.op->grad_input) && j.op->grad_input.data != j.op->grad_output.data;
    const int64_t blocks = j.parts * j.slabs, cost = j.block_rows * j.slab * j.block_columns;
    avk_parallel_for(call, blocks, cost, measure_blocks, &j);
    avk_parallel_for(call, j.channels, COST_PER_CHANNEL + 4 * j.parts, settle_channels, &j);
    avk_parallel_for(call, blocks, cost, nudge_blocks, &j);
}

static bool accepts(const avk_call *call) {
    const avk_balancer_backward_desc *op = call->desc;
    return fits_float(call) && op->input.dtype != AVK_FLOAT64;
}

DEFINE_KERNEL(balancer_backward, backward, AVK_KEEP_SUBNORMALS, .accepts = accepts,
              .workspace = workspace);
