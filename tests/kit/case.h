/* An op's test definition: how to make its problems, which to run, and how close a result must be.
 * An op and its backward share one file in tests/ops/<op>/case.c. */
#ifndef KIT_CASE_H
#define KIT_CASE_H

#include "core/op_list.h"
#include "tests/kit/values.h"

/* float32's unit roundoff. */
#define ROUNDOFF 0x1p-24

/* A benchmark row: a shape from a real model, and a smaller one for a CPU (NULL: none). */
typedef struct bench_row {
    const char *name, *gpu, *cpu;
    avk_dtype dtype;
} bench_row;

typedef struct op_case {
    const char *op;
    const char *defaults; /* a spec that names every key that the case reads */
    /* The size of a letter that the spec leaves out. May be NULL. */
    int64_t (*derive)(const problem *p, char letter);
    /* Draws the inputs. */
    void (*fill)(problem *p);
    /* Given the solved float64 problem and a copy of it, replaces the copy's outputs by the error
     * that float32 arithmetic may have in each element before its final rounding. docs/accuracy.md
     * derives these. */
    void (*allow)(const problem *exact, problem *allowed);
    /* Whether the output's bits may change from run to run. May be NULL. */
    bool (*unordered)(const problem *p, const avk_operand *output);
    bool fits_matrix_units;   /* on a GPU its floor is then memory's alone */
    const char *const *specs; /* ends at NULL */
    const bench_row *rows;    /* ends at a null name */
} op_case;

#define DECLARE_CASE(name) extern const op_case name##_case;
AVK_FOR_EACH_OP(DECLARE_CASE)

const op_case *case_of(const avk_op *op);

/* For ops that are sums of products: solves the problem on its inputs' absolute values, and allows
 * `roundings` roundings of each such sum. */
void allow_roundings(problem *allowed, double roundings);

/* Sizes on both sides of the tile edges that kernels are likely to have. */
#define SMALL_EDGES "1/2/3/4/5/7/8/9/11/12/13/15/16/17/23/24/25/31/32/33"
#define WIDE_EDGES "47/48/49/56/60/63/64/65/95/96/97/120/127/128/129/136/255/256/257/260"

#endif
