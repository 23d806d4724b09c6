// The squared distance is the least, over pixels, of (1 - mask)(H^2 + W^2) + dy^2 + dx^2. That is a
// minimum along columns and then one along rows.
//
// On one line, the source that gives the least never moves back as the pixel moves on. So a line is
// solved in levels, with RADIX times the pixels in each. An item takes a pixel, and searches only
// between the sources of the two solved pixels around it.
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

// `step` lines lie side by side in memory.
__kernel void level(TENSOR(heights), TENSOR(squares), TENSOR(sources), long count, int length,
                    int step, int spacing) {
    const long coarser = (long)spacing * RADIX;
    FOR_EACH_ITEM(item, count) {
        long rest = item;
        const long inner = divmod(&rest, step), index = divmod(&rest, CEIL_DIV(length, spacing));
        const long line = rest * length * step + inner, pixel = index * spacing;
        __global int *found = (__global int *)START(sources) + line;
        int first = 0, last = length - 1;
        if (coarser < length) {
            if (index % RADIX == 0) continue;
            const long before = index / RADIX * coarser;
            const int one = found[before * step];
            const int other = before + coarser < length ? found[(before + coarser) * step] : last;
            // Rounding may exchange the two, where both are as near.
            first = min(one, other), last = max(one, other);
        }
        const __global float *from =
            (const __global float *)START(heights) + line + (long)first * step;
        float least = INFINITY;
        int nearest = first;
#pragma unroll 8
        for (int source = first; source <= last; source++, from += step) {
            const float away = (int)pixel - source, square = fma(away, away, *from);
            if (square < least) least = square, nearest = source;
        }
        found[pixel * step] = nearest;
        ((__global float *)START(squares))[line + pixel * step] = least;
    }
}

__kernel void roots(TENSOR(squares), TENSOR(out)) {
    FOR_EACH_ITEM(item, element_count(out)) {
        const position p = position_of(item, 1, out.shape[1], out.shape[2]);
        const float square = ((const __global float *)START(squares))[item];
        SET_ANY(out, p.n, p.y, p.x, 0, square < 0 ? NAN : sqrt(square));
    }
}
