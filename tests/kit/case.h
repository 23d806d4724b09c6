/* An op's test definition: how to make its problems, which to run, and how close a result must be.
 * An op and its backward share one file in tests/ops/<op>/case.c. */
#ifndef KIT_CASE_H
#define KIT_CASE_H

#include "core/op_list.h"
#include "tests/kit/values.h"

/* float32's unit roundoff. */
#define ROUNDOFF 0x1p-24

/* What a spec is for; one with none of these is CONFORM. tests/c/cases.c says which an op needs. */
typedef enum spec_tag {
    CONFORM = 1 << 0,   /* the conformance run */
    SMOKE = 1 << 1,     /* the shortest run that is still a test of the op */
    OCLGRIND = 1 << 2,  /* tiny, for an interpreter, yet across the OpenCL kernels' tile edges */
    GRADCHECK = 1 << 3, /* tiny: the backward is held to finite differences */
    THREADED = 1 << 4,  /* enough work for several CPU threads */
    STREAMED = 1 << 5,  /* the CPU's paths for outputs of 8 MB or more, and for wide images */
    /* One batch item of odd size, to be repeated past 2^31 elements. */
    LARGE_ON_CUDA = 1 << 6,
    LARGE_ON_OPENCL = 1 << 7,
    LARGE_ON_CPU = 1 << 8,
    LARGE = LARGE_ON_CUDA | LARGE_ON_OPENCL,
    RANDOM = 1 << 9,     /* each random problem takes one of its variants */
    REFUSED = 1 << 10,   /* breaks a rule of the op's own */
    BENCHMARK = 1 << 11, /* a shape from a real model */
    SWEEP = 1 << 12,     /* shapes at which a GPU kernel may fall off a cliff */
    SCALING = 1 << 13,   /* two variants, the second with ten times the batch */
    /* These keep a spec from the other direction. */
    FORWARD = 1 << 14,
    BACKWARD = 1 << 15,
} spec_tag;

typedef struct tagged_spec {
    const char *text; /* as problem.h describes it */
    unsigned tags;
    const char *op;      /* where ops share a list: the one, with its backward, that this is for */
    const char *message; /* REFUSED: a part of the error */
    avk_dtype dtype;     /* BENCHMARK and SWEEP: if not float32. A CPU times float32 alone */
    double goal; /* SWEEP: the multiple of the floor that the nearest benchmark row reaches */
    /* BENCHMARK: the row's name, and the words that make it smaller for a CPU. */
    const char *name, *on_cpu;
    /* BENCHMARK: the kernel that it must get on an H100 and on OpenCL; on a GeForce card from the
     * RTX 30 series on, if that is not the H100's; and on Turing, if that is another again. On a
     * CPU it must get the widest instruction set's. */
    const char *cuda, *opencl, *geforce, *turing;
} tagged_spec;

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
    bool fits_matrix_units;    /* on a GPU its floor is then memory's alone */
    const char *newer_kernels; /* the CUDA kernels that some cards cannot run, between spaces */
    const tagged_spec *specs;  /* ends at a null text */
} op_case;

#define DECLARE_CASE(name) extern const op_case name##_case;
AVK_FOR_EACH_OP(DECLARE_CASE)

const op_case *case_of(const avk_op *op);

/* The case of a backward's forward; NULL if there is none. */
const op_case *forward_of(const op_case *backward);

/* The op's next spec with any of the tags, after `last` or from the start; NULL past the end. */
const tagged_spec *next_spec(const op_case *definition, unsigned tags, const tagged_spec *last);

#define FOR_EACH_SPEC(spec, definition, tags)                                                      \
    for (const tagged_spec *(spec) = next_spec(definition, tags, NULL); spec;                      \
         (spec) = next_spec(definition, tags, spec))

/* A tag by its name in lower case; 0 if there is none. */
unsigned tag_named(const char *name);

/* Appends one variant of a row to `to`, which holds MAX_SPEC bytes. */
void spec_of_row(char *to, const tagged_spec *row, int variant, bool on_cpu);

static inline const char *kernel_on_geforce(const tagged_spec *row) {
    return row->geforce ? row->geforce : row->cuda;
}

static inline const char *kernel_on_turing(const tagged_spec *row) {
    return row->turing ? row->turing : kernel_on_geforce(row);
}

/* The instructions that count towards a call's floor. */
static inline double floor_instructions(const op_case *definition, const avk_plan *plan,
                                        bool on_gpu) {
    return on_gpu && definition->fits_matrix_units ? 0 : plan->instructions;
}

static inline avk_dtype dtype_of(const tagged_spec *spec) {
    return spec->dtype ? spec->dtype : AVK_FLOAT32;
}

/* For ops that are sums of products: solves the problem on its inputs' absolute values, and allows
 * `roundings` roundings of each such sum. */
void allow_roundings(problem *allowed, double roundings);

/* The same where the operands whose names start with "flow", "logit" or "coords" say where to
 * sample, and so keep their signs. Gains lose theirs. */
void allow_sampling(problem *allowed, double roundings);

/* Sizes on both sides of the tile edges that kernels are likely to have. */
#define SMALL_EDGES "1/2/3/4/5/7/8/9/11/12/13/15/16/17/23/24/25/31/32/33"
#define WIDE_EDGES "47/48/49/56/60/63/64/65/95/96/97/120/127/128/129/136/255/256/257/260"

#endif
