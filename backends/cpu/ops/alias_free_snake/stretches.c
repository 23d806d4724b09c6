/* Cuts the alias-free Snake's operands into dense stretches of one channel.
 *
 * An item is a segment. Where an operand's samples lie apart, as with channels last, it is that
 * segment of several channels. A piece of a cache line's worth of them is then turned into rows in
 * scratch memory, while the next is prefetched. */
#include "backends/cpu/ops/alias_free_snake/alias_free_snake.h"
#include "backends/cpu/vector/cells.h"

enum { INPUT, GRAD, OUTPUT, OPERANDS };
enum { PIECE = 2 * BLOCK, MARGIN = 32, PITCH = (PIECE + 2 * MARGIN + LINE) / LANES };

typedef struct plan {
    const walk *walk;
    const avk_tensor *staged[OPERANDS]; /* NULL for those that are dense, or absent */
    int64_t segments, channels, piece;  /* an item has `channels`, and goes by pieces this long */
    tiling tiling;
    void *scratch;
} plan;

static const avk_tensor *operand_of(const walk *w, int index) {
    const avk_tensor *t = index == GRAD ? w->grad : index == OUTPUT ? w->output : w->input;
    return t && avk_present(t) ? t : NULL;
}

static plan plan_of(const avk_call *call, const walk *w) {
    enum { MOST_LINES = 8 };
    const int64_t *shape = w->input->shape;
    plan p = {w, .segments = avk_ceil_div(shape[2], SEGMENT), .channels = 1, .piece = SEGMENT};
    for (int i = 0; i < OPERANDS; i++) {
        const avk_tensor *t = operand_of(w, i);
        if (!t || t->strides[2] == 1) continue;
        p.staged[i] = t;
        p.piece = PIECE;
        p.channels = LINE * rows_per_item(call, shape[0] * p.segments, avk_ceil_div(shape[1], LINE),
                                          1, MOST_LINES);
        p.tiling.floats = OPERANDS * LINE * PITCH * LANES;
    }
    p.tiling.items = shape[0] * avk_ceil_div(shape[1], p.channels) * p.segments;
    return p;
}

/* Samples [begin, end) of channels [c, c + count), within rows that are cut to [first, last). */
typedef struct piece {
    int64_t n, c, count, begin, end, first, last;
} piece;

static piece piece_at(const plan *p, int64_t n, int64_t c, int64_t begin) {
    const int64_t *shape = p->walk->input->shape, end = avk_min(begin + p->piece, shape[2]);
    const int64_t count = avk_min(avk_min(p->channels, LINE), shape[1] - c);
    return (piece){
        n, c, count, begin, end, avk_max(begin - MARGIN, 0), avk_min(end + MARGIN, shape[2])};
}

/* The rows of a staged operand. Without such an operand there is no scratch memory. */
static vec *staging(const plan *p, int index, int thread) {
    return (vec *)scratch_of(p->scratch, &p->tiling, thread) + index * LINE * PITCH;
}

static row row_in(const plan *p, int index, const piece *at, int64_t c, int thread) {
    if (!operand_of(p->walk, index)) index = INPUT;
    if (p->staged[index])
        return (row){(char *)(staging(p, index, thread) + c * PITCH), AVK_FLOAT32};
    return advanced(row_of(operand_of(p->walk, index), at->n, at->c + c, 0), at->first);
}

static void do_piece(const plan *p, const piece *at, const piece *next, int thread) {
    const int64_t length = at->last - at->first, begin = at->begin - at->first;
    const steps by = {PITCH, 1};
    lookahead ahead;
    start_lookahead(&ahead);
    for (int i = INPUT; i < OUTPUT; i++) {
        const avk_tensor *t = p->staged[i];
        if (!t) continue;
        const channel_rows rows = at_most(channel_rows_of(t, at->n, at->c, 0), LINE);
        read_channels(staging(p, i, thread), by, avk_ceil_div(length, LANES), &rows, at->first);
        if (next)
            expect(&ahead, t, row_of(t, next->n, next->c, 0), next->first, next->last - next->first,
                   next->count);
    }
    pace(&ahead, at->count * (PIECE / BLOCK));
    const int64_t row_number = at->n * p->walk->input->shape[1] + at->c;
    for (int64_t c = 0; c < at->count; c++) {
        const stretch s = {row_in(p, INPUT, at, c, thread),
                           row_in(p, GRAD, at, c, thread),
                           row_in(p, OUTPUT, at, c, thread),
                           length,
                           begin,
                           at->end - at->first,
                           at->c + c,
                           (row_number + c) * p->segments + at->begin / SEGMENT,
                           &ahead};
        p->walk->body(p->walk->job, &s);
    }
    const avk_tensor *output = p->staged[OUTPUT];
    if (!output) return;
    const channel_rows rows = streaming_rows(
        at_most(channel_rows_of(output, at->n, at->c, 0), LINE), worth_streaming(output));
    write_channels(&rows, at->begin, at->end - at->begin,
                   staging(p, OUTPUT, thread) + begin / LANES, by);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    const plan *p = argument;
    const int64_t *shape = p->walk->input->shape;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item;
        const int64_t first_t = split(&n, p->segments) * SEGMENT;
        const int64_t first_c = split(&n, avk_ceil_div(shape[1], p->channels)) * p->channels;
        const int64_t end_t = avk_min(first_t + SEGMENT, shape[2]),
                      end_c = avk_min(first_c + p->channels, shape[1]);
        for (piece at = piece_at(p, n, first_c, first_t), next; at.begin < end_t; at = next) {
            next = at.c + at.count < end_c ? piece_at(p, n, at.c + at.count, at.begin)
                                           : piece_at(p, n, first_c, at.end);
            do_piece(p, &at, next.begin < shape[2] ? &next : NULL, thread);
        }
    }
}

size_t walk_workspace(const avk_call *call, const walk *w) {
    const plan p = plan_of(call, w);
    return workspace_of(call, &p.tiling);
}

void for_each_stretch(const avk_call *call, const walk *w, void *workspace) {
    plan p = plan_of(call, w);
    p.scratch = workspace;
    const int64_t *shape = w->input->shape, vectors = avk_min(shape[2], SEGMENT) / LANES + 8;
    avk_parallel_for(call, p.tiling.items,
                     avk_min(p.channels, shape[1]) * vectors * w->cost_per_vector, do_items, &p);
}
