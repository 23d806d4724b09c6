/* What sepconv's forward and gradients share.
 *
 * Lanes run along x, so every pixel's taps are vectors and each multiply-add needs two of them. To
 * keep the loads behind the arithmetic, all the inner loops are one outer product: GROUP packed
 * vectors times DEPTH unaligned ones, summed in registers. */
#ifndef AVK_CPU_OPS_SEPCONV_H
#define AVK_CPU_OPS_SEPCONV_H

#include "backends/cpu/vector/channels.h"

enum {
    GROUP = 4,
    DEPTH = REGISTERS == 32 ? 6 : 3, /* GROUP x DEPTH sums and DEPTH + 1 operands fit */
    TILE = 64,                       /* columns */
    VECTORS = TILE / LANES,
};

typedef struct products {
    vec at[GROUP][DEPTH];
} products;

INLINE void clear(products *sums) {
    UNROLLED(g, GROUP) {
        UNROLLED(d, DEPTH) sums->at[g][d] = splat(0);
    }
}

/* sums[g][d] += packed[g] * the vector at loose + d * pitch, for g in [first, end). */
INLINE void multiply(products *sums, const vec *packed, const float *loose, int64_t pitch,
                     int64_t first, int64_t end) {
    vec held[DEPTH];
    UNROLLED(d, DEPTH) held[d] = load_once(loose + d * pitch);
    UNROLLED(g, GROUP) {
        if (g < first || g >= end) continue;
        const vec factor = load_once((const float *)&packed[g]);
        UNROLLED(d, DEPTH) sums->at[g][d] = vfma(factor, held[d], sums->at[g][d]);
    }
}

/* A compensated sum takes its terms in plain chains of this many, each times a weight. Kahan's
 * method carries what adding one chain rounds off into the next. */
enum { CHAIN = LANES > 1 ? 4 : 3 }; /* one lane's multiply-add rounds twice */

INLINE void add_compensated(vec *sum, vec *excess, vec weight, vec chain) {
    const vec term = vfma(weight, chain, -*excess), next = *sum + term;
    *excess = (next - *sum) - term;
    *sum = next;
}

/* grad_input.c */
#define sepconv_input_workspace FOR_ISA(sepconv_input_workspace)
#define sepconv_input_gradient FOR_ISA(sepconv_input_gradient)
size_t sepconv_input_workspace(const avk_call *call);
void sepconv_input_gradient(const avk_call *call);

#endif
