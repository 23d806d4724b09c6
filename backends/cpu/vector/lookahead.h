/* Prefetching the next item's operands while this one is computed.
 *
 * A tile's rows lie in dozens of planes, more than the hardware's prefetchers follow, and a burst
 * of requests would only wait for memory as loads do. So the inner loops ask for a few lines at a
 * time. */
#ifndef AVK_CPU_VECTOR_LOOKAHEAD_H
#define AVK_CPU_VECTOR_LOOKAHEAD_H

#include "backends/cpu/vector/rows.h"

/* The same piece of a row in each of several planes. Addresses are integers, since stepping through
 * them passes the end of the tensor. */
typedef struct stack {
    uintptr_t start, bytes, stride;
    int64_t planes;
} stack;

enum { MAX_STACKS = 24 }; /* any more are not prefetched */

typedef struct lookahead {
    stack stacks[MAX_STACKS];
    int count, done;
    uintptr_t offset;    /* into the current piece */
    int64_t lines, step; /* in all, and at a time */
} lookahead;

INLINE void start_lookahead(lookahead *l) {
    l->count = l->done = 0;
    l->offset = 0;
    l->lines = l->step = 0;
}

/* Adds `columns` pixels from column x on, in `planes` channels from that of `first` on. */
INLINE void expect(lookahead *l, const avk_tensor *t, row first, int64_t x, int64_t columns,
                   int64_t planes) {
    int64_t length = columns, count = planes, stride = t->strides[1];
    const int64_t apart = t->strides[t->rank - 1];
    if (apart != 1) { /* channels last, or else a wrong guess */
        const bool is_whole = planes == apart;
        length = is_whole ? columns * planes : planes;
        count = is_whole ? 1 : columns;
        stride = apart;
    }
    const uintptr_t size = (uintptr_t)size_of_type(t->dtype);
    const uintptr_t start = address_of(first, x * apart);
    const uintptr_t slack = (start | (uintptr_t)stride * size) % CACHE_LINE ? CACHE_LINE - 1 : 0;
    const stack s = {start, (uintptr_t)length * size + slack, (uintptr_t)stride * size, count};
    if (l->count == MAX_STACKS) return;
    l->stacks[l->count++] = s;
    l->lines += count * avk_ceil_div((int64_t)s.bytes, CACHE_LINE);
}

/* Spreads the lines over this many calls of prefetch_some. */
INLINE void pace(lookahead *l, int64_t calls) {
    l->step = avk_ceil_div(l->lines, avk_max(calls, 1));
}

INLINE void prefetch_some(lookahead *l) {
    for (int64_t left = l->step; left > 0 && l->done < l->count;) {
        stack *s = &l->stacks[l->done];
        uintptr_t offset = l->offset;
        for (; left > 0 && offset < s->bytes; left--, offset += CACHE_LINE)
            prefetch_far(s->start + offset);
        l->offset = offset < s->bytes ? offset : 0;
        if (offset < s->bytes) return;
        s->start += s->stride;
        l->done += --s->planes == 0;
    }
}

#endif
