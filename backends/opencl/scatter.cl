// Gradients that are summed with atomics, into dense `sums` of 32-bit words.
//
// Float atomics give other bits on every run. For repeatable ones a kernel runs twice: the first
// pass finds each sum's largest term, and the second adds the terms as 64-bit integers scaled to
// it. Such a sum is three words: the largest term's bits, and the integer's low and high halves.

// The power of two that 1 in the integer stands for. `digits` leaves room in 63 for every term.
INLINE int unit_of(float largest, int digits) {
    return ilogb(largest) + 1 - digits;
}

#define SUMS TENSOR(sums), int pass, int digits
#define PASS_SUMS PASS(sums), pass, digits

INLINE void add_to_sum(SUMS, long n, long c, int y, long x, float term) {
    if (term == 0) return;
    __global uint *words = AT_AS(uint, sums, n, c, y, x * (pass == SCATTER_ADD ? 1 : FIXED_WORDS));
    if (pass == SCATTER_ADD) {
        add_atomically((__global float *)words, term);
    } else if (pass == SCATTER_FIND_LARGEST) {
        atomic_max(words, as_uint(term) & INT_MAX);
    } else if (isfinite(as_float(words[0]))) {
        const ulong whole = (long)ldexp(term, -unit_of(as_float(words[0]), digits));
        const uint low = whole, carry = atomic_add(words + 1, low) + low < low;
        atomic_add(words + 2, (uint)(whole >> 32) + carry);
    }
}

__kernel void clear_sums(TENSOR(sums)) {
    __global uint *words = AT_AS(uint, sums, 0, 0, 0, 0);
    const long count = element_count(sums);
    FOR_EACH_ITEM(item, CEIL_DIV(count, 4)) {
        if (4 * item + 4 <= count)
            ((__global uint4 *)words)[item] = 0;
        else
            for (long at = 4 * item; at < count; at++) words[at] = 0;
    }
}

__kernel void round_sums(SUMS, TENSOR(out)) {
    const __global uint *words = AT_AS(uint, sums, 0, 0, 0, 0);
    FOR_EACH_ITEM(item, element_count(out)) {
        float sum = as_float(words[pass == SCATTER_ADD ? item : item * FIXED_WORDS]);
        if (pass != SCATTER_ADD && sum != 0) {
            const long whole =
                upsample(words[item * FIXED_WORDS + 2], words[item * FIXED_WORDS + 1]);
            sum = isfinite(sum) ? ldexp((float)whole, unit_of(sum, digits)) : NAN;
        }
        const position p = position_in(out, item);
        SET(out, p.n, p.c, p.y, p.x, sum);
    }
}
