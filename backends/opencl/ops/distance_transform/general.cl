// The squared distance is the least, over pixels, of (1 - mask)(H^2 + W^2) + dy^2 + dx^2. That is a
// minimum along columns and then one along rows.
//
// On one line, the source that gives the least never moves back as the pixel moves on. So a line is
// solved in levels, with RADIX times the pixels in each. An item takes a pixel, and searches only
// between the sources of the two solved pixels around it. On the coarser levels, whose ranges are
// long, several items of a group each search a slice.
//
// The workspace's tensors are dense. Minus infinity stands for NaN, and so wins everywhere.

__kernel void costs(TENSOR(mask), TENSOR(heights), float cap) {
    FOR_EACH_ITEM(item, element_count(mask)) {
        const position p = position_of(item, 1, mask.shape[1], mask.shape[2]);
        const float value = GET_ANY(mask, p.n, p.y, p.x, 0);
        ((__global float *)START(heights))[item] =
            isnan(value) ? -INFINITY : (1 - clamp(value, 0.0f, 1.0f)) * cap;
    }
}

// A pixel of a level, and the sources that it searches. `step` lines lie side by side in memory.
// Neighbouring items take the pixels between two solved ones, and so read the same sources.
typedef struct {
    long line;
    int pixel, first, last; // with last < first, there is nothing to solve
} search;

INLINE search search_of(long item, const __global int *sources, int length, int step, int spacing) {
    const long coarser = (long)spacing * RADIX;
    const long member = item % RADIX;
    item /= RADIX;
    const long inner = divmod(&item, step);
    const long index = divmod(&item, (length - 1) / spacing / RADIX + 1) * RADIX + member;
    search s = {item * length * step + inner, index * spacing, 0, length - 1};
    if (index * spacing >= length) return s.last = -1, s;
    if (coarser >= length) return s;
    const long before = index / RADIX * coarser;
    const int one = sources[s.line + before * step];
    const int other =
        before + coarser < length ? sources[s.line + (before + coarser) * step] : s.last;
    // Rounding may exchange the two, where both are as near.
    s.first = min(one, other), s.last = index % RADIX ? max(one, other) : -1;
    return s;
}

// The least square's bits, and its source.
INLINE int2 nearest_in(const __global float *heights, search s, int step) {
    const __global float *from = heights + s.line + (long)s.first * step;
    float least = INFINITY;
    int nearest = s.first;
#pragma unroll 8
    for (int source = s.first; source <= s.last; source++, from += step) {
        const float away = s.pixel - source, square = fma(away, away, *from);
        if (square < least) least = square, nearest = source;
    }
    return (int2)(as_int(least), nearest);
}

#define LEVEL                                                                                      \
    TENSOR(heights), TENSOR(squares), TENSOR(sources), long count, int length, int step, int spacing
#define SEARCH(item) search_of(item, (const __global int *)START(sources), length, step, spacing)
#define NEAREST(s) nearest_in((const __global float *)START(heights), s, step)

INLINE void record(TENSOR(squares), TENSOR(sources), search s, int step, int2 best) {
    ((__global int *)START(squares))[s.line + (long)s.pixel * step] = best.x;
    ((__global int *)START(sources))[s.line + (long)s.pixel * step] = best.y;
}

__kernel void level(LEVEL) {
    FOR_EACH_ITEM(item, count) {
        const search s = SEARCH(item);
        if (s.first <= s.last) record(PASS(squares), PASS(sources), s, step, NEAREST(s));
    }
}

__kernel void sliced_level(LEVEL, int most_slices) {
    __local int2 parts[GROUP];
    const int item = get_local_id(0), items = get_local_size(0);
    const int slices = min(most_slices, items), pixels = items / slices;
    FOR_EACH_GROUP(group, CEIL_DIV(count, pixels)) {
        const long index = group * pixels + item % pixels;
        const search whole = SEARCH(min(index, count - 1));
        const int each = max(whole.last - whole.first, 0) / slices + 1;
        const int first = whole.first + item / pixels * each;
        const search slice = {whole.line, whole.pixel, first, min(whole.last, first + each - 1)};
        parts[item] = NEAREST(slice);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < pixels && index < count && whole.first <= whole.last) {
            int2 best = parts[item];
            for (int other = item + pixels; other < items; other += pixels)
                if (as_float(parts[other].x) < as_float(best.x)) best = parts[other];
            record(PASS(squares), PASS(sources), whole, step, best);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

__kernel void roots(TENSOR(squares), TENSOR(out)) {
    FOR_EACH_ITEM(item, element_count(out)) {
        const position p = position_of(item, 1, out.shape[1], out.shape[2]);
        const float square = ((const __global float *)START(squares))[item];
        SET_ANY(out, p.n, p.y, p.x, 0, square < 0 ? NAN : sqrt(square));
    }
}
