/* output = (latent - (1 - alpha) noise) / sqrt(alpha + 1e-8), and its gradients.
 *
 * Memory is the only cost. An item is a piece of a row. */
#include "backends/cpu/vector/kernel.h"
#include "core/ops/denoise_step.h"

enum { PIECE = 4096 };

typedef struct job {
    const void *desc;
    const avk_tensor *data, *batch_alpha;
    double alpha;
    bool streams;
} job;

typedef struct piece {
    int64_t n, y, x, columns;
    double alpha, gain;
} piece;

static piece piece_at(const job *j, int64_t item) {
    const int64_t *shape = j->data->shape;
    piece p = {.x = split(&item, avk_ceil_div(shape[2], PIECE)) * PIECE, .alpha = j->alpha};
    p.y = split(&item, shape[1]);
    p.n = item;
    p.columns = avk_min(PIECE, shape[2] - p.x);
    if (avk_present(j->batch_alpha)) p.alpha = element(row_of(j->batch_alpha, 0, 0, 0), p.n);
    p.gain = 1 / sqrt(p.alpha + AVK_DENOISE_EPSILON);
    return p;
}

static row row_at(const avk_tensor *t, const piece *p) {
    return advanced(row_of(t, p->n, p->y, 0), p->x);
}

static void for_pieces(const avk_call *call, const job *j, avk_range_body *body) {
    const int64_t *shape = j->data->shape;
    avk_parallel_for(call, shape[0] * shape[1] * avk_ceil_div(shape[2], PIECE),
                     avk_min(shape[2], PIECE) + 100, body, j);
}

static void forward_pieces(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const avk_denoise_step_desc *op = j->desc;
    for (int64_t item = begin; item < end; item++) {
        const piece p = piece_at(j, item);
        const row latent = row_at(&op->latent, &p), noise = row_at(&op->noise, &p);
        const row output = streaming(row_at(&op->output, &p), j->streams);
        const vec share = splat((float)(p.alpha - 1)), gain = splat((float)p.gain);
        for (int64_t x = 0; x < p.columns; x += LANES) {
            const vec clean =
                vfma(get_until(noise, x, p.columns), share, get_until(latent, x, p.columns));
            put_until(output, x, p.columns, clean * gain);
        }
    }
}

static void forward(const avk_call *call) {
    const avk_denoise_step_desc *op = call->desc;
    const bool streams = worth_streaming(&op->output) && op->output.data != op->latent.data;
    for_pieces(call, &(job){op, &op->output, &op->batch_alpha, op->alpha, streams}, forward_pieces);
}

static void scale_piece(const job *j, const piece *p, const avk_tensor *to, double factor) {
    if (!avk_present(to)) return;
    const row grad = row_at(j->data, p), output = streaming(row_at(to, p), j->streams);
    const vec times = splat((float)factor);
    for (int64_t x = 0, columns = p->columns; x < columns; x += LANES)
        put_until(output, x, columns, get_until(grad, x, columns) * times);
}

static void backward_pieces(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const avk_denoise_step_backward_desc *op = j->desc;
    for (int64_t item = begin; item < end; item++) {
        const piece p = piece_at(j, item);
        scale_piece(j, &p, &op->grad_latent, p.gain);
        scale_piece(j, &p, &op->grad_noise, (p.alpha - 1) * p.gain);
    }
}

static void backward(const avk_call *call) {
    const avk_denoise_step_backward_desc *op = call->desc;
    const avk_tensor *grad = &op->grad_output;
    for_pieces(call, &(job){op, grad, &op->batch_alpha, op->alpha, worth_streaming(grad)},
               backward_pieces);
}

DEFINE_KERNEL(denoise_step, forward, AVK_KEEP_SUBNORMALS, .accepts = fits_float);
DEFINE_KERNEL(denoise_step_backward, backward, AVK_KEEP_SUBNORMALS, .accepts = fits_float);
