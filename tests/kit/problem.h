/* Problems: an op's descriptor over dense host tensors, made from one line of text. The tests and
 * the benchmark share them.
 *
 * A spec is a list of key=value words, in which a later word wins:
 *   C=3 H=17           a size, by its letter in the op table
 *   shape=4x16x90      the shape of the "*" operands
 *   dilation=2         a scalar, by name
 *   beta=0             whether an optional operand is there; by default it is
 *   input.type=float32 an operand's own type, where its rule permits another
 *   input.scale=1e20   multiplies the operand
 *   input.nan=1        makes one of its elements NaN; .inf likewise
 *   input.broadcast=6  repeats it along these dimensions, as a bit mask
 *   in_place=1         an output overwrites the input that it may
 *   crossed=1          the tests start from the crossed layout (trial.h), not the dense one
 *   channels_last=1    tests start from that layout, and timings give it to the data that comes in;
 *                      with 2, to the output too
 *   cropped=1          the sweep times views with odd strides, at odd addresses
 *   types=float32+...  the only types that the tests run it in
 *   l2=1e-7            also bounds the relative L2 error in float32
 * and whatever else the op's case reads. A value such as 7/8/9 makes one variant for each choice;
 * several lists advance together, the shorter ones starting over. */
#ifndef KIT_PROBLEM_H
#define KIT_PROBLEM_H

#include <avkern/avkern.h>
#include <stdbool.h>

enum { MAX_SPEC = 768, MAX_OPERANDS = 22 };

typedef struct problem {
    const struct op_case *definition;
    const avk_op *op;
    avk_dtype dtype;
    char spec[MAX_SPEC]; /* the defaults, then one variant */
    uint64_t seed;       /* advances with each fill */
    void *desc;
    bool is_outline;
} problem;

#define FOR_EACH_OPERAND(operand, op)                                                              \
    for (const avk_operand *(operand) = avk_operand_at(op, 0); operand;                            \
         (operand) = next_operand(op, operand))

const avk_operand *next_operand(const avk_op *op, const avk_operand *operand);
const avk_operand *operand_named(const avk_op *op, const char *name);

static inline avk_tensor *tensor_in(const void *desc, const avk_operand *operand) {
    return (avk_tensor *)((const char *)desc + operand->offset);
}

/* The problem's operand of that name; an absent tensor if the op has none. */
avk_tensor *tensor_named(const problem *p, const char *name);

avk_dtype dtype_named(const char *name);

int variant_count(const char *spec);

/* Makes and fills a problem. If the spec is wrong it says why on stderr and returns false. */
bool problem_make(problem *p, const struct op_case *definition, const char *spec, int variant,
                  avk_dtype dtype);
/* The same with no elements: the addresses are aligned and apart, and good only for avk_query. */
bool problem_outline(problem *p, const struct op_case *definition, const char *spec, int variant,
                     avk_dtype dtype);
void problem_free(problem *p);

/* A copy in float64, with its outputs not yet computed. */
problem problem_widened(const problem *p);

/* Computes a float64 problem's outputs with the reference kernel. */
void problem_solve(problem *p);

/* The value of a key in the problem's spec. */
double spec_number(const problem *p, const char *key, double otherwise);
bool spec_is(const problem *p, const char *key, const char *value);
bool spec_allows_type(const char *spec, avk_dtype dtype);

/* The value of "<operand>.<key>", or 0. */
double operand_setting(const problem *p, const avk_operand *operand, const char *key);

/* Gives a dense tensor the strides that the spec's channels_last asks for this operand. */
void give_layout(const problem *p, const avk_operand *operand, avk_tensor *t);

/* Whether this output overwrites its input. */
bool runs_in_place(const problem *p, const avk_operand *output);

/* For what only a broken machine makes fail: these print the cause and exit. */
void *must_alloc(size_t bytes);
void must(avk_status status);

/* A context on the CPU that lasts for ever. */
avk_context *cpu_context(void);

#endif
