/* output = activation((input + bias[c]) gain[c] + skip)
 *
 * Memory is the only cost. An item is a row in the output's order: lanes run across the channels
 * where those are last, and otherwise along x. */
#include "backends/cpu/vector/images.h"

typedef struct job {
    const avk_conv_epilogue_desc *op;
    avk_tensor input, skip, output; /* in the output's order */
    bool channels_last;
} job;

typedef struct parameters {
    vec bias, gain, slope;
} parameters;

INLINE vec parameter(const job *j, const avk_tensor *t, int64_t c, double otherwise) {
    if (!avk_present(t)) return splat((float)otherwise);
    const row values = row_of(t, 0, 0, 0);
    return j->channels_last ? get_strided(values, t->strides[0], c, t->shape[0])
                            : splat(element(values, c * t->strides[0]));
}

INLINE parameters parameters_at(const job *j, int64_t c) {
    const avk_conv_epilogue_desc *op = j->op;
    return (parameters){parameter(j, &op->bias, c, 0), parameter(j, &op->gain, c, 1),
                        parameter(j, &op->slopes, c, op->slope)};
}

/* The vector at index d of the last dimension. */
INLINE void do_vector(const job *j, const parameters *with, int64_t n, int64_t b, int64_t c,
                      int64_t d) {
    const pixels p = {n, c, d};
    const bool is_relu = !avk_present(&j->op->slopes) && j->op->slope == 0;
    const vec skip = avk_present(&j->skip) ? get_pixels(&j->skip, b, p) : splat(0);
    const vec v = vfma(get_pixels(&j->input, b, p) + with->bias, with->gain, skip);
    put_pixels(&j->output, b, p, pick(below(v, splat(0)), is_relu ? splat(0) : v * with->slope, v));
}

static void do_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    enum { RUN = 16 }; /* pixels that share one load of the parameters */
    (void)thread;
    const job j = *(const job *)argument;
    const int64_t *shape = j.output.shape;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item;
        if (j.channels_last) {
            const int64_t y = split(&n, shape[1]);
            for (int64_t left = 0; left < shape[2]; left += RUN)
                for (int64_t c = 0; c < shape[3]; c += LANES) {
                    const parameters with = parameters_at(&j, c);
                    for (int64_t x = left; x < avk_min(left + RUN, shape[2]); x++)
                        do_vector(&j, &with, n, y, x, c);
                }
        } else {
            const int64_t y = split(&n, shape[2]), c = split(&n, shape[1]);
            const parameters with = parameters_at(&j, c);
            for (int64_t x = 0; x < shape[3]; x += LANES) do_vector(&j, &with, n, c, y, x);
        }
    }
}

static void forward(const avk_call *call) {
    const avk_conv_epilogue_desc *op = call->desc;
    const int64_t *shape = op->output.shape;
    job j = {op, op->input, op->skip, op->output, shape[1] > 1 && op->output.strides[1] == 1};
    avk_tensor *const tensors[] = {&j.input, &j.output, &j.skip};
    for (int i = 0; j.channels_last && i < 2 + avk_present(&op->skip); i++)
        avk_move_dim(tensors[i], 1, 3);
    const int64_t rows = shape[0] * shape[2] * (j.channels_last ? 1 : shape[1]);
    avk_parallel_for(call, rows, avk_element_count(&op->output) / rows + 100, do_rows, &j);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, conv_epilogue, forward, AVK_KEEP_SUBNORMALS,
                  .accepts = fits_float);
