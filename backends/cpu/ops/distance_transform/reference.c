/* The minimum along rows and then along columns, each by the lower envelope of parabolas. A NaN in
 * a mask makes its whole image NaN, since every distance depends on every pixel. */
#include "backends/cpu/reference.h"

enum { COST_PER_PIXEL = 100 };

typedef struct parabola {
    double centre, height;
    double from; /* where it becomes the lowest */
} parabola;

/* Replaces line[i] by the least line[j] + (i - j)^2. */
static void lower_envelope(double *line, int64_t count, int64_t stride, parabola *envelope) {
    int64_t last = -1;
    for (int64_t i = 0; i < count; i++) {
        parabola next = {(double)i, line[i * stride], -INFINITY};
        for (; last >= 0; last--) {
            const parabola *top = &envelope[last];
            next.from = ((next.height - top->height) / (next.centre - top->centre) + next.centre +
                         top->centre) /
                        2;
            if (next.from > top->from) break;
        }
        envelope[++last] = next;
    }
    for (int64_t i = count - 1; i >= 0; i--) {
        while (envelope[last].from > (double)i) last--;
        const double distance = (double)i - envelope[last].centre;
        line[i * stride] = envelope[last].height + distance * distance;
    }
}

static size_t image_workspace(const avk_tensor *mask) {
    const int64_t height = mask->shape[1], width = mask->shape[2];
    return (size_t)(height * width) * sizeof(double) +
           (size_t)avk_max(height, width) * sizeof(parabola);
}

static void transform_images(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const avk_call *call = argument;
    const avk_distance_transform_desc *op = call->desc;
    const int64_t height = op->mask.shape[1], width = op->mask.shape[2], pixels = height * width;
    const double cap = (double)(height * height + width * width);
    for (int64_t n = begin; n < end; n++) {
        double *squares =
            (double *)((char *)call->workspace + (size_t)n * image_workspace(&op->mask));
        parabola *envelope = (parabola *)(squares + pixels);
        bool any_nan = false;
        for (int64_t i = 0; i < pixels; i++) {
            const double mask = get(&op->mask, n, i / width, i % width, 0);
            any_nan |= isnan(mask) != 0;
            squares[i] = (1 - fmin(fmax(mask, 0), 1)) * cap;
        }
        for (int64_t y = 0; y < height; y++)
            lower_envelope(squares + y * width, width, 1, envelope);
        for (int64_t x = 0; x < width; x++) lower_envelope(squares + x, height, width, envelope);
        for (int64_t i = 0; i < pixels; i++)
            set(&op->output, n, i / width, i % width, 0, any_nan ? NAN : sqrt(squares[i]));
    }
}

static size_t workspace(const avk_call *call) {
    const avk_tensor *mask = &((const avk_distance_transform_desc *)call->desc)->mask;
    return (size_t)mask->shape[0] * image_workspace(mask);
}

static avk_status forward(const avk_call *call) {
    const int64_t *shape = ((const avk_distance_transform_desc *)call->desc)->mask.shape;
    avk_parallel_for(call, shape[0], COST_PER_PIXEL * shape[1] * shape[2], transform_images, call);
    return AVK_OK;
}

const avk_kernel avk_reference_distance_transform = {
    .name = "reference", .workspace = workspace, .run = forward};
