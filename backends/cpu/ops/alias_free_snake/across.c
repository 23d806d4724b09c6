/* The alias-free Snake and its gradients with lanes across the channels, for short rows and for
 * channels last.
 *
 * An item is a piece of time in a group of channels, and is one of periodic.h's parts. A vector of
 * channels at a time passes through arrays of samples and of upsampled values. Index 0 is the
 * piece's start, and there is room on both sides for what the filters reach. */
#include "backends/cpu/ops/alias_free_snake/alias_free_snake.h"

enum { PIECE = LANES > 8 ? 64 : 128, GROUP = 128, COST_PER_SAMPLE = 100 };
enum { STRIDE = 8 }; /* the values between two steps of the lookahead */

/* Samples that an output depends on to each side, and those past a row's end that a filter meets.
 */
enum { REACH = AVK_SNAKE_TAPS, PADDING = TAPS, ROOM = REACH + PADDING };
enum { SAMPLES = PIECE + 2 * ROOM, VALUES = 2 * PIECE + 2 * ROOM };

/* Its own samples are [0, count), and the row's [first, last). */
typedef struct piece {
    int64_t n, c, start, count, first, last, part;
} piece;

typedef struct range {
    int64_t begin, end;
} range;

/* The upsampled values that a filter joins to the piece's samples. */
INLINE range reach_of(const joining *f, const piece *p) {
    return (range){-f->centre, 2 * (p->count - 1) + AVK_SNAKE_TAPS - f->centre};
}

INLINE range within_row(range m, const piece *p) {
    return (range){avk_max(m.begin, 2 * p->first), avk_min(m.end, 2 * p->last)};
}

/* From samples to values. It may write one more at each end. */
static void expand(vec *values, range m, const vec *samples, const joining *f) {
    vec taps[AVK_SNAKE_TAPS];
    UNROLLED(k, AVK_SNAKE_TAPS) taps[k] = splat(f->taps[k]);
    const int64_t centre = f->centre;
    for (int64_t t = (m.begin + centre) >> 1; 2 * t - centre < m.end; t++) {
        vec sums[PHASES];
        UNROLLED(q, TAPS) {
            const vec sample = load_once((const float *)(samples + t - q));
            UNROLLED(i, PHASES)
                sums[i] = q ? vfma(sample, taps[2 * q + i], sums[i]) : sample * taps[i];
        }
        UNROLLED(i, PHASES) values[2 * t + i - centre] = sums[i];
    }
}

/* From values to samples. */
static void reduce(vec *samples, range t, const vec *values, const joining *f) {
    vec taps[AVK_SNAKE_TAPS];
    UNROLLED(k, AVK_SNAKE_TAPS) taps[k] = splat(f->taps[k]);
    const vec *from = values + 2 * t.begin - f->centre;
    for (int64_t at = t.begin; at < t.end; at++, from += 2) {
        vec sums[PHASES];
        UNROLLED(k, AVK_SNAKE_TAPS)
            sums[k % 2] = k < 2 ? from[k] * taps[k] : vfma(from[k], taps[k], sums[k % 2]);
        samples[at] = sums[0] + sums[1];
    }
}

/* Sets what `outer` has beyond `inner`. */
INLINE void surround(vec *values, range inner, range outer, vec before, vec after) {
    for (int64_t i = outer.begin; i < inner.begin; i++) values[i] = before;
    for (int64_t i = inner.end; i < outer.end; i++) values[i] = after;
}

/* The reverse of repeating the ends of `inner`. */
INLINE void fold(vec *values, range inner, range outer) {
    for (int64_t i = outer.begin; i < inner.begin; i++) values[inner.begin] += values[i];
    for (int64_t i = inner.end; i < outer.end; i++) values[inner.end - 1] += values[i];
}

INLINE range widened(range r, int64_t before, int64_t after) {
    return (range){r.begin - before, r.end + after};
}

/* Returns the samples that it has read. */
INLINE range read_piece(vec *to, const avk_tensor *t, const piece *p) {
    const range r = {avk_max(p->first, -REACH), avk_min(p->last, p->count + REACH)};
    read_samples(to + r.begin, t, p->n, p->c, p->start + r.begin, r.end - r.begin);
    return r;
}

static void upsample(vec *u, range m, vec *x, const job *j, const piece *p, vec bias) {
    const range r = read_piece(x, j->input, p);
    if (avk_present(j->parameters.bias))
        for (int64_t t = r.begin; t < r.end; t++) x[t] += bias;
    surround(x, r, widened(r, PADDING, PADDING), j->pads_with_zeros ? splat(0) : x[r.begin],
             x[r.end - 1]);
    expand(u, m, x, &j->up);
}

static void forward(const job *j, const piece *p, lookahead *next) {
    vec samples[SAMPLES], values[VALUES], *x = samples + ROOM, *s = values + ROOM;
    const settings by = settings_from(&j->parameters, p->c);
    const range needed = reach_of(&j->down, p), m = within_row(needed, p);
    upsample(s, m, x, j, p, by.bias);
    for (int64_t at = m.begin; at < m.end;) {
        prefetch_some(next);
        for (const int64_t end = avk_min(at + STRIDE, m.end); at < end; at++)
            s[at] = activated(s[at], by);
    }
    surround(s, m, needed, s[m.begin], s[m.end - 1]);
    reduce(x, (range){0, p->count}, s, &j->down);
    write_samples(j->output, p->n, p->c, p->start, p->count, x);
}

static void backward(const job *j, const piece *p, lookahead *next) {
    vec samples[SAMPLES], values[2][VALUES], sums[SUMS] = {0}, others[SUMS] = {0};
    vec *g = samples + ROOM, *u = values[0] + ROOM, *ds = values[1] + ROOM;
    const settings by = settings_from(&j->parameters, p->c);
    const range m = within_row(reach_of(&j->up, p), p);
    upsample(u, m, g, j, p, by.bias);

    const range r = read_piece(g, j->grad, p);
    const int64_t beyond = reach_of(&j->down, p).end - 2 * p->count;
    const range spread = widened(m, m.begin == 2 * p->first ? j->down.centre : 0,
                                 m.end == 2 * p->last ? avk_max(beyond, 0) : 0);
    surround(g, r, widened(r, PADDING, PADDING), splat(0), splat(0));
    expand(ds, spread, g, &j->down);
    fold(ds, m, spread);

    for (int64_t at = m.begin; at < 0; at++) ds[at] = pulled_back(ds[at], u[at], by, others);
    for (int64_t at = 0; at < 2 * p->count;) {
        prefetch_some(next);
        for (const int64_t end = avk_min(at + STRIDE, 2 * p->count); at < end; at++)
            ds[at] = pulled_back(ds[at], u[at], by, sums);
    }
    for (int64_t at = 2 * p->count; at < m.end; at++)
        ds[at] = pulled_back(ds[at], u[at], by, others);
    UNROLLED(s, SUMS) store(sum_at(&j->parameters, p->part, s, p->c), sums[s]);
    if (!avk_present(j->output)) return;

    const int64_t past = j->pads_with_zeros ? 0 : PADDING / 2;
    const range own = {0, p->count};
    const range padded = widened(own, p->first == 0 ? past : 0, p->last == p->count ? past : 0);
    surround(ds, m, widened((range){0, 2 * p->count}, ROOM, ROOM), splat(0), splat(0));
    reduce(g, padded, ds, &j->up);
    fold(g, own, padded);
    write_samples(j->output, p->n, p->c, p->start, p->count, g);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const avk_tensor *operands[] = {j->input, j->grad, j->output};
    const int64_t *shape = j->input->shape, pieces = parts_across(j->input) / shape[0];
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item;
        const int64_t index = split(&n, pieces), start = index * PIECE, left = shape[2] - start;
        const int64_t c = split(&n, avk_ceil_div(shape[1], GROUP)) * GROUP;
        const int64_t channels = avk_min(shape[1] - c, GROUP);
        lookahead next;
        start_lookahead(&next);
        for (int i = 0; i < 3 && left > PIECE; i++)
            if (operands[i] && avk_present(operands[i]))
                expect(&next, operands[i], row_of(operands[i], n, c, 0), start + PIECE + REACH,
                       PIECE, channels);
        pace(&next, avk_ceil_div(channels, LANES) * 2 * PIECE / STRIDE);
        piece p = {n, c, start, avk_min(left, PIECE), -start, left, n * pieces + index};
        for (; p.c < c + channels; p.c += LANES) (j->grad ? backward : forward)(j, &p, &next);
    }
}

int64_t parts_across(const avk_tensor *input) {
    return input->shape[0] * avk_ceil_div(input->shape[2], PIECE);
}

void run_across(const avk_call *call, const job *j) {
    const int64_t *shape = j->input->shape;
    const int64_t vectors = avk_ceil_div(avk_min(shape[1], GROUP), LANES);
    avk_parallel_for(call, parts_across(j->input) * avk_ceil_div(shape[1], GROUP),
                     COST_PER_SAMPLE * vectors * (avk_min(shape[2], PIECE) + PADDING), do_items, j);
}
