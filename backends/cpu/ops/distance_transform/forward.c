/* output = sqrt(min over pixels of (1 - mask)(H^2 + W^2) + squared distance).
 *
 * The minimum separates: first along each row, then along each column, both by the lower envelope
 * of parabolas. That walk is scalar, and in double so that it picks the right parabola at any size;
 * it skips unset pixels, which can never beat the cap. Columns are done a cache line at a time.
 * Where all their pixels are near set ones, vectors search outwards from each row instead. */
#include "backends/cpu/vector/kernel.h"

enum { STRIP = CACHE_LINE / sizeof(float), COST_PER_PIXEL = 20, FARTHEST = 4 * LANES };

typedef struct parabola {
    double centre, base; /* its height is base + x (x - 2 centre) */
    float lowest;
} parabola;

typedef struct job {
    const avk_distance_transform_desc *op;
    int64_t height, width, strips;
    float cap;
    tiling tiling;
    void *scratch;
    float *squares;    /* [N, strips, height, STRIP] */
    char *row_has_nan; /* [N, height] */
} job;

static job plan(const avk_call *call) {
    const avk_distance_transform_desc *op = call->desc;
    job j = {op, op->mask.shape[1], op->mask.shape[2], avk_ceil_div(op->mask.shape[2], STRIP)};
    j.cap = (float)(j.height * j.height + j.width * j.width);
    const int64_t longest = avk_max(j.height, j.strips * STRIP);
    j.tiling = (tiling){op->mask.shape[0] * avk_max(j.height, j.strips),
                        longest * (int64_t)(1 + sizeof(parabola) / sizeof(float))};
    return j;
}

/* Whether `middle` is nowhere the lowest: the next one crosses it no later than it crosses the
 * last. */
static bool is_hidden(const parabola *last, const parabola *middle, const parabola *next) {
    return (next->base - middle->base) * (middle->centre - last->centre) <=
           (middle->base - last->base) * (next->centre - middle->centre);
}

static double height_of(const parabola *p, double x) {
    return p->lowest + (x - p->centre) * (x - p->centre);
}

/* Replaces line[i] by the least line[k] + (i - k)^2, or the cap. */
static void lower_envelope(float *line, int64_t count, int64_t stride, float cap, parabola *hull) {
    int64_t size = 0;
    for (int64_t i = 0; i < count; i++) {
        const float lowest = line[i * stride];
        if (!(lowest < cap)) continue;
        const parabola next = {(double)i, lowest + (double)i * (double)i, lowest};
        while (size > 1 && is_hidden(&hull[size - 2], &hull[size - 1], &next)) size--;
        hull[size++] = next;
    }
    for (int64_t i = 0, at = 0; size && i < count; i++) {
        double least = height_of(&hull[at], (double)i);
        for (; at + 1 < size && height_of(&hull[at + 1], (double)i) <= least; at++)
            least = height_of(&hull[at + 1], (double)i);
        line[i * stride] = least < cap ? (float)least : cap;
    }
}

static float *strip_of(const job *j, int64_t n, int64_t strip) {
    return j->squares + (n * j->strips + strip) * j->height * STRIP;
}

static void do_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    float *line = scratch_of(j->scratch, &j->tiling, thread);
    for (int64_t item = begin; item < end; item++) {
        const int64_t n = item / j->height, y = item % j->height;
        const row pixels = row_of(&j->op->mask, n, y, 0);
        bool has_nan = false;
        for (int64_t x = 0; x < j->strips * STRIP; x += LANES) {
            const vec value = get_padded(pixels, x, j->width);
            has_nan |= lanes_of(equal(value, value)) != (1u << LANES) - 1;
            store(line + x, (1 - vmin(vmax(value, splat(0)), splat(1))) * j->cap);
        }
        j->row_has_nan[item] = has_nan;
        lower_envelope(line, j->width, 1, j->cap, (parabola *)(line + j->strips * STRIP));
        for (int64_t s = 0; s < j->strips; s++)
            memcpy(strip_of(j, n, s) + y * STRIP, line + s * STRIP, CACHE_LINE);
    }
}

/* Writes LANES columns' distances. It gives up at the first that is over FARTHEST. */
static bool search_outwards(const job *j, int64_t n, int64_t left, const float *squares) {
    for (int64_t y = 0; y < j->height; y++) {
        const mask exists = below(lane_numbers(), splat((float)(j->width - left)));
        vec least = pick(exists, load(squares + y * STRIP), splat(0));
        /* A row that stands in for one beyond the image is nearer, and has been counted. */
        for (int64_t away = 1; lanes_of(below(splat((float)(away * away)), least));) {
            if (away > FARTHEST) return false;
            UNROLLED(i, 4) {
                const vec above = load(squares + avk_max(y - away, 0) * STRIP);
                const vec under = load(squares + avk_min(y + away, j->height - 1) * STRIP);
                least = vmin(vmin(above, under) + (float)(away * away), least);
                away++;
            }
        }
        put_until(row_of(&j->op->output, n, y, 0), left, j->width, vsqrt(least));
    }
    return true;
}

/* Every distance depends on every pixel, so one NaN makes its whole image NaN. */
static void do_strips(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    for (int64_t item = begin; item < end; item++) {
        const int64_t n = item / j->strips, left = item % j->strips * STRIP;
        const bool has_nan = memchr(j->row_has_nan + n * j->height, true, (size_t)j->height);
        for (int64_t x = left; x < avk_min(left + STRIP, j->width); x += LANES) {
            float *squares = strip_of(j, n, item % j->strips) + (x - left);
            if (!has_nan && search_outwards(j, n, x, squares)) continue;
            for (int64_t lane = 0; lane < avk_min(j->width - x, LANES); lane++)
                lower_envelope(squares + lane, j->height, STRIP, j->cap,
                               scratch_of(j->scratch, &j->tiling, thread));
            for (int64_t y = 0; y < j->height; y++)
                put_until(row_of(&j->op->output, n, y, 0), x, j->width,
                          has_nan ? splat(NAN) : vsqrt(load(squares + y * STRIP)));
        }
    }
}

static size_t workspace(const avk_call *call) {
    const job j = plan(call);
    const int64_t rows = j.op->mask.shape[0] * j.height;
    return workspace_of(call, &j.tiling) + (size_t)(rows * (j.strips * CACHE_LINE + 1));
}

static void forward(const avk_call *call) {
    job j = plan(call);
    const int64_t batch = j.op->mask.shape[0];
    j.scratch = call->workspace;
    j.squares = (float *)((char *)call->workspace + workspace_of(call, &j.tiling));
    j.row_has_nan = (char *)strip_of(&j, batch, 0);
    avk_parallel_for(call, batch * j.height, COST_PER_PIXEL * j.width, do_rows, &j);
    avk_parallel_for(call, batch * j.strips, COST_PER_PIXEL * STRIP * j.height, do_strips, &j);
}

static bool accepts(const avk_call *call) {
    const job j = plan(call);
    return fits_float(call) && scratch_bytes(&j.tiling) <= SCRATCH_LIMIT;
}

DEFINE_KERNEL(distance_transform, forward, AVK_KEEP_SUBNORMALS, .accepts = accepts,
              .workspace = workspace);
