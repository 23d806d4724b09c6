/* The op table: what each descriptor holds, for bindings and tools, and calls that take any op.
 * Entries belong to the library, last for ever, and may gain fields at their end. */
#ifndef AVKERN_TABLE_H
#define AVKERN_TABLE_H

#include <avkern/context.h>

typedef struct avk_op {
    const char *name; /* the function's, without "avk_" */
    uint64_t desc_size;
    uint64_t first_desc_size; /* in the op's first release; the fields beyond it came later */
} avk_op;

typedef enum avk_type_rule {
    AVK_TYPE_DATA = 0,      /* the call's data type, which its first such operand sets */
    AVK_TYPE_PARAMETER = 1, /* float32 or the data type */
    AVK_TYPE_ANY = 2,
    AVK_TYPE_GRADIENT = 3 /* the type of the operand that `gradient_of` names */
} avk_type_rule;

/* An avk_tensor field of a descriptor. */
typedef struct avk_operand {
    const char *name;
    uint64_t offset; /* in the descriptor */
    /* One word for each dimension: a number, or a letter that stands for one size throughout the
     * descriptor. N, the batch, may be 0. "*" is any shape, whose first size is N. */
    const char *shape;
    int32_t is_output;
    int32_t is_optional;
    int64_t type_rule;       /* an avk_type_rule */
    const char *gradient_of; /* the input, if the descriptor has it, that this is the gradient of */
    const char *may_be;      /* the input that this output may overwrite, or NULL */
} avk_operand;

/* An int64_t or double field of a descriptor. */
typedef struct avk_scalar {
    const char *name;
    uint64_t offset;
    int64_t is_integer;
    double min, max; /* inclusive; NaN is always refused */
} avk_scalar;

/* A number that settles a size of an output, and that the descriptor holds only as that size. */
typedef struct avk_choice {
    const char *name;
    int64_t min, max; /* inclusive */
} avk_choice;

/* Each returns NULL past the end of its list, or for an unknown name. Indices may change between
 * releases; names and offsets do not. */
AVK_API const avk_op *avk_op_at(int index);
AVK_API const avk_op *avk_op_named(const char *name);
AVK_API const avk_operand *avk_operand_at(const avk_op *op, int index);
AVK_API const avk_scalar *avk_scalar_at(const avk_op *op, int index);
AVK_API const avk_choice *avk_choice_at(const avk_op *op, int index);

/* What to allocate for an output. */
typedef struct avk_output_shape {
    uint64_t size;
    int32_t like; /* the index of the input whose type it takes */
    int32_t rank;
    int64_t sizes[AVK_MAX_RANK];
    /* For tracers, whose sizes are symbols: the input's dimension or the choice that each size
     * equals, or -1. Any other size depends only on the choices and on which inputs are present. */
    int32_t from_operand[AVK_MAX_RANK];
    int32_t from_dimension[AVK_MAX_RANK];
    int32_t from_choice[AVK_MAX_RANK];
} avk_output_shape;

/* The shape of the output whose index is `operand`. Of `desc` it reads the inputs' types and shapes
 * alone. `choices` has a value for each of the op's, and may be NULL if there are none. With a null
 * `desc` it gives what holds for every call, and -1 for a rank or size that does not.
 * Errors: ARGUMENT, SHAPE, TYPE. */
AVK_API avk_status avk_query_shape(const avk_op *op, const void *desc, const int64_t *choices,
                                   int operand, avk_output_shape *shape);

/* The names of the device's kernels for `op`, best first. */
AVK_API const char *avk_kernel_name(const avk_context *context, const avk_op *op, int index);

/* What a call would do. The names last as long as the context. */
typedef struct avk_plan {
    uint64_t size;
    const char *device;      /* where it runs: the context's device, or "cpu" */
    const char *kernel;      /* "" when there is nothing to compute */
    uint64_t workspace_size; /* bytes of the device's memory */
    uint64_t copied_bytes;   /* operands staged from the host or packed into another layout */
    uint64_t operand_bytes;  /* every operand, counted once */
    double instructions;     /* the fewest FP32 instructions, a multiply-add counting as one */
} avk_plan;

/* Validates and plans a call without running it or reading any tensor's elements. The plan holds
 * for descriptors that differ only in addresses, where those keep their alignment up to 256 bytes.
 * Errors: ARGUMENT, SHAPE, TYPE, LAYOUT, LOCATION, UNSUPPORTED, DEVICE. */
AVK_API avk_status avk_query(avk_context *context, const avk_op *op, const void *desc,
                             const avk_call_options *options, avk_plan *plan);

/* Runs `op` on its descriptor, as the function of that name does. */
AVK_API avk_status avk_run(avk_context *context, const avk_op *op, const void *desc,
                           const avk_call_options *options);

/* Builds now what the first call of `op` on `dtype` would build: OpenCL's programs. The other
 * backends have nothing to do. Errors: ARGUMENT, TYPE, UNSUPPORTED, MEMORY, DEVICE. */
AVK_API avk_status avk_prepare(avk_context *context, const avk_op *op, avk_dtype dtype);

#endif
