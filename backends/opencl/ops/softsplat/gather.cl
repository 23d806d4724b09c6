// Forward warping: each source pixel adds itself, bilinearly, to the four pixels around where its
// flow takes it. Here the pixels gather, which takes no float atomics.
//
// A source lands in a cell: the square between four pixels. `link` puts it on that cell's list, and
// `gather` has each pixel walk the lists of its four cells. For repeatable bits `sort` first puts
// each list in the order of its sources.
//
// A list of more than LIST_LIMIT sources would hold its pixels up. So later ones are only marked,
// and their cell takes a slot of sums: one for each corner and channel, the weight counting as the
// last channel. `scatter` finds each sum's largest term, and in a second launch adds the terms as
// 64-bit integers on that scale, in which order does not matter. Which sources came first is
// chance, so `sort` marks those too.

#define NONE 0xffffffffu
#define INFINITE_BITS 0x7f800000u

// The workspace:
//   cells    [N, H+1, W+1, 2]       a list's first source, and its length
//   links    [N, H, W, 4]           a source's successor, flow, and weight, or with `heavy` metric
//   marks    [N, H / RUN, W]        a bit for each marked source of a run of rows
//   slot_of  [N, H+1, W+1]          an overflowing cell's slot
//   slots    [overflows, C+1, 4, 3]    a sum's largest term, then its low and high words
//   overflows   [1]                    the slots that are taken
//   heavy    [N, H, W]              see motion.cl; absent on most devices
#define LISTS                                                                                      \
    TENSOR(cells), TENSOR(links), TENSOR(marks), TENSOR(slot_of), TENSOR(slots),                   \
        TENSOR(overflows), TENSOR(heavy), int mode
#define PASS_LISTS                                                                                 \
    PASS(cells), PASS(links), PASS(marks), PASS(slot_of), PASS(slots), PASS(overflows),            \
        PASS(heavy), mode

// A source's number holds its column in the low bits.
INLINE int column_bits(layout links) {
    return 32 - clz((uint)links.shape[2] - 1);
}

#define ROW_OF(source) ((source) >> column_bits(links))
#define COLUMN_OF(source) ((source) & ((1u << column_bits(links)) - 1))
#define ENTRY(type, table, n, y, x)                                                                \
    ((__global type *)AT_AS(uint, table, n, 0, 0, 0) + ((y) * (uint)table.shape[2] + (x)))
#define CELL(n, y, x) ENTRY(uint2, cells, n, y, x)
#define LINK(n, y, x) ENTRY(uint4, links, n, y, x)
#define SUCCESSOR(n, source) (*AT_AS(uint, links, n, ROW_OF(source), COLUMN_OF(source), 0))

// The weight in a source's link, as it counts at a pixel.
#define WEIGHT(linked, lifted) (LIFTS(heavy) ? lifted_weight_of(linked, mode, lifted) : (linked))

#define MARK(n, y, x) atomic_or(AT_AS(uint, marks, n, (y) / RUN, x, 0), 1u << (y) % RUN)

__kernel void clear(LISTS) {
    if (get_global_id(0) == 0) *AT_AS(uint, overflows, 0, 0, 0, 0) = 0;
    FOR_EACH_ITEM(item, CEIL_DIV(element_count(cells), 4))
        ((__global uint4 *)AT_AS(uint, cells, 0, 0, 0, 0))[item] = (uint4)(NONE, 0, NONE, 0);
    FOR_EACH_ITEM(item, element_count(marks)) AT_AS(uint, marks, 0, 0, 0, 0)[item] = 0;
    if (LIFTS(heavy))
        FOR_EACH_ITEM(item, element_count(heavy)) AT_AS(uint, heavy, 0, 0, 0, 0)[item] = 0;
}

INLINE void mark_heavy(TENSOR(heavy), long n, int2 cell, float2 motion, float weight) {
    FOR_UNROLLED(int k = 0; k < 4; k++) {
        const int y = cell.y - 1 + k / 2, x = cell.x - 1 + k % 2;
        const float term = weight * (share_of(motion.x, k % 2) * share_of(motion.y, k / 2));
        if (within(y, heavy.shape[1]) && within(x, heavy.shape[2]) && !(fabs(term) < HEAVY))
            atomic_or(AT_AS(uint, heavy, n, y, x, 0), 1);
    }
}

__kernel void link(TENSOR(flow), TENSOR(metric), LISTS) {
    const int height = flow.shape[2], width = flow.shape[3];
    FOR_EACH_ITEM(item, flow.shape[0] * height * width) {
        const position p = position_of(item, 1, height, width);
        const float2 motion = flow_at(PASS(flow), p);
        const float value = metric_at(PASS(metric), p), weight = weight_of(value, mode);
        uint successor = NONE;
        int2 at;
        if (land(motion, p.y, p.x, height, width, &at)) {
            if (LIFTS(heavy)) mark_heavy(PASS(heavy), p.n, at, motion, weight);
            __global uint *cell = (__global uint *)CELL(p.n, at.y, at.x);
            const uint rank = atomic_inc(cell + 1);
            if (rank < LIST_LIMIT)
                successor = atomic_xchg(cell, (uint)p.y << column_bits(links) | p.x);
            else
                MARK(p.n, p.y, p.x);
            if (rank == LIST_LIMIT) {
                const uint slot = atomic_inc(AT_AS(uint, overflows, 0, 0, 0, 0));
                *AT_AS(uint, slot_of, p.n, at.y, at.x, 0) = slot;
                FOR_ROLLED(long k = 0; k < slots.stride[0]; k++)
                    AT_AS(uint, slots, slot, 0, 0, 0)[k] = 0;
            }
        }
        *LINK(p.n, p.y, p.x) =
            (uint4)(successor, as_uint2(motion), as_uint(LIFTS(heavy) ? value : weight));
    }
}

// An insertion sort of each list, in place.
__kernel void sort(LISTS) {
    FOR_EACH_ITEM(item, element_count(cells) / 2) {
        __global uint *cell = AT_AS(uint, cells, 0, 0, 0, 0) + 2 * item;
        if (cell[1] < 2) continue;
        const long n = item / (cells.shape[1] * cells.shape[2]);
        uint rest = cell[0];
        cell[0] = NONE;
        while (rest != NONE) {
            const uint source = rest;
            rest = SUCCESSOR(n, source);
            if (cell[1] > LIST_LIMIT) {
                MARK(n, ROW_OF(source), COLUMN_OF(source));
                continue;
            }
            __global uint *place = cell;
            while (*place < source) place = &SUCCESSOR(n, *place);
            SUCCESSOR(n, source) = *place;
            *place = source;
        }
    }
}

// The power of two that takes a sum's terms to integers, with room for every source's.
INLINE int scaling_of(uint largest, layout links) {
    return (int)clz(links.shape[1] * links.shape[2]) - 2 - ((int)(largest >> 23) - 126);
}

// Adds to the sums of four corners, each step for all of them at once so that their waits overlap.
// In place of its integer, a sum with non-finite terms notes which infinities it has.
INLINE void add_terms(__global uint *sums, float4 four, bool measuring, layout links) {
    float terms[4];
    unpack(terms, four);
    if (measuring) {
        FOR_UNROLLED(int k = 0; k < 4; k++) atomic_max(sums + 3 * k, as_uint(fabs(terms[k])));
        return;
    }
    uint largest[4], low[4], high[4], before[4];
    FOR_UNROLLED(int k = 0; k < 4; k++) largest[k] = sums[3 * k];
    FOR_UNROLLED(int k = 0; k < 4; k++) {
        const float scaled = ldexp(terms[k], scaling_of(largest[k], links));
        const ulong fixed = convert_long_rte(largest[k] < INFINITE_BITS ? scaled : 0);
        low[k] = fixed, high[k] = fixed >> 32;
        if (isinf(terms[k])) atomic_or(sums + 3 * k + 1, terms[k] > 0 ? 1 : 2);
    }
    FOR_UNROLLED(int k = 0; k < 4; k++) before[k] = atomic_add(sums + 3 * k + 1, low[k]);
    FOR_UNROLLED(int k = 0; k < 4; k++)
        atomic_add(sums + 3 * k + 2, high[k] + (before[k] + low[k] < low[k]));
}

INLINE float value_of(const __global uint *sum, layout links) {
    if (sum[0] < INFINITE_BITS)
        return ldexp((float)(long)upsample(sum[2], sum[1]), -scaling_of(sum[0], links));
    return sum[0] > INFINITE_BITS || sum[1] == 3 ? NAN : sum[1] == 1 ? INFINITY : -INFINITY;
}

// An item takes one channel of the marked sources of a run, and adds up those that follow each
// other into one cell before it touches that cell's sums.
__kernel void scatter(TENSOR(in), LISTS, int measuring) {
    if (*AT_AS(uint, overflows, 0, 0, 0, 0) == 0) return;
    const int height = links.shape[1], width = links.shape[2];
    const long planes = slots.shape[1];
    FOR_EACH_ITEM(item, element_count(marks) * planes) {
        const position p = position_of(item, planes, marks.shape[1], width);
        uint open = NONE;
        float4 terms = 0;
        for (uint marked = *AT_AS(uint, marks, p.n, p.y, p.x, 0); marked || open != NONE;) {
            uint slot = NONE;
            float4 shares = 0;
            if (marked) {
                const int bit = 31 - clz(marked), y = p.y * RUN + bit;
                marked ^= 1u << bit;
                const float4 source = as_float4(*LINK(p.n, y, p.x));
                const float value = p.c < planes - 1 ? GET(in, p.n, p.c, y, p.x) : 1;
                int2 at = 0;
                land(source.yz, y, p.x, height, width, &at);
                slot = *AT_AS(uint, slot_of, p.n, at.y, at.x, 0);
                float corners[4];
                FOR_UNROLLED(int k = 0; k < 4; k++) {
                    const int row = clamp(at.y - 1 + k / 2, 0, height - 1),
                              column = clamp(at.x - 1 + k % 2, 0, width - 1);
                    corners[k] = WEIGHT(source.w, IS_LIFTED(p.n, row, column)) *
                                 (share_of(source.y, k % 2) * share_of(source.z, k / 2));
                }
                shares = value * pack(corners);
            }
            if (open != NONE && open != slot)
                add_terms(AT_AS(uint, slots, open, p.c, 0, 0), terms, measuring, links);
            terms = open == slot ? terms + shares : shares;
            open = slot;
        }
    }
}

#define GATHERED TENSOR(in), LISTS, TENSOR(out), TENSOR(divisors), int eps
#define PASS_GATHERED PASS(in), PASS_LISTS, PASS(out), PASS(divisors), eps

// Gathers up to `depth` channels of one pixel. Backward also asks for the divisor, and wants the
// output only where that moves. With `by_quads` the channels are last, and are two quads, one from
// each half of them.
INLINE void gather_at(GATHERED, position p, int depth, bool by_quads) {
    const int count = by_quads ? depth : min(slots.shape[1] - 1 - p.c, (long)depth);
    const long apart = by_quads ? in.shape[1] / 2 : 4;
    const __global uint2 *own_cell = CELL(p.n, p.y, p.x);
    uint heads[4], overflowing = 0;
    FOR_UNROLLED(int corner = 0; corner < 4; corner++) {
        const uint2 cell = own_cell[(1 - corner / 2) * (int)cells.shape[2] + 1 - corner % 2];
        heads[corner] = cell.x;
        overflowing |= (cell.y > LIST_LIMIT) << corner;
    }
    float sums[MANY], total = 0;
    FOR_UNROLLED(int c = 0; c < depth; c++) sums[c] = 0;

    const __global T *image = AT(in, p.n, p.c, 0, 0);
    const bool lifted = IS_LIFTED(p.n, p.y, p.x);
    // One loop over all four lists, so that neighbouring items wait only for the longest total.
    for (int corner = -1, source = NONE;;) {
        FOR_UNROLLED(int k = 0; k < 4; k++)
            if (source == NONE && corner < k) source = heads[k], corner = k;
        if (source == NONE) break;
        const uint y = ROW_OF((uint)source), x = COLUMN_OF((uint)source);
        const uint4 link = *LINK(p.n, y, x);
        const __global T *from = image + y * in.stride[2] + x * in.stride[3];
        float values[MANY];
        if (by_quads)
            unpack(values, load_quad(from)), unpack(values + 4, load_quad(from + apart));
        else
            FOR_UNROLLED(int c = 0; c < depth; c++, from += in.stride[1])
                values[c] = c < count ? load(from) : 0;
        const float share =
            WEIGHT(as_float(link.w), lifted) *
            (share_of(as_float(link.y), corner & 1) * share_of(as_float(link.z), corner & 2));
        FOR_UNROLLED(int c = 0; c < depth; c++) sums[c] += share * values[c];
        total += share;
        source = link.x;
    }
    FOR_ROLLED(int corner = 0; overflowing >> corner; corner++) {
        if (!(overflowing >> corner & 1)) continue;
        const uint slot = *AT_AS(uint, slot_of, p.n, p.y + 1 - corner / 2, p.x + 1 - corner % 2, 0);
        FOR_ROLLED(int k = -1; k < count; k++) {
            const long plane = k < 0 ? slots.shape[1] - 1 : p.c + k / 4 * apart + k % 4;
            const float value = value_of(AT_AS(uint, slots, slot, plane, corner, 0), links);
            if (k < 0) total += value;
            FOR_UNROLLED(int c = 0; c < depth; c++) sums[c] += c == k ? value : 0;
        }
    }

    bool moves;
    const float divisor = divisor_of(total, mode, eps, &moves);
    divide(sums, depth, divisor);
    if (PRESENT(divisors) && p.c == 0) *AT_AS(float, divisors, p.n, 0, p.y, p.x) = divisor;
    if (by_quads && PRESENT(divisors)) {
        FOR_UNROLLED(int q = 0; q < 2; q++)
            *(__global float4 *)AT_AS(float, out, p.n, p.c + q * apart, p.y, p.x) =
                moves ? pack(sums + 4 * q) : 0;
        return;
    }
    if (by_quads) {
        store_quad(AT(out, p.n, p.c, p.y, p.x), pack(sums));
        store_quad(AT(out, p.n, p.c + apart, p.y, p.x), pack(sums + 4));
        return;
    }
    if (PRESENT(divisors)) {
        FOR_UNROLLED(int c = 0; c < depth; c++)
            if (c < count) *AT_AS(float, out, p.n, p.c + c, p.y, p.x) = moves ? sums[c] : 0;
        return;
    }
    __global T *to = AT(out, p.n, p.c, p.y, p.x);
    FOR_UNROLLED(int c = 0; c < depth; c++, to += out.stride[1])
        if (c < count) store(to, sums[c]);
}

INLINE void gather(GATHERED, long layers, int depth) {
    const int height = links.shape[1], width = links.shape[2];
    FOR_EACH_ITEM(item, block_items(links.shape[0] * layers, height, width)) {
        position p;
        if (!find_pixel(item, layers, height, width, &p)) continue;
        p.c *= depth;
        gather_at(PASS_GATHERED, p, depth, /*by_quads=*/false);
    }
}

__kernel void gather_few(GATHERED, long layers) {
    gather(PASS_GATHERED, layers, FEW);
}

__kernel void gather_many(GATHERED, long layers) {
    gather(PASS_GATHERED, layers, MANY);
}

// Neighbouring items take neighbouring quads of one pixel.
__kernel void gather_quads(GATHERED, long layers) {
    const int height = links.shape[1], width = links.shape[2];
    FOR_EACH_ITEM(item, block_items(links.shape[0] * layers, height, width)) {
        long pixel = item;
        const long quad = divmod(&pixel, layers);
        position p;
        if (!find_pixel(pixel, 1, height, width, &p)) continue;
        p.c = 4 * quad;
        gather_at(PASS_GATHERED, p, MANY, /*by_quads=*/true);
    }
}
