/* Bilinear samples, for the reference kernels. */
#ifndef AVK_CPU_REFERENCE_BILINEAR_H
#define AVK_CPU_REFERENCE_BILINEAR_H

#include "backends/cpu/reference.h"

/* Along one axis, the pixels that a sample reads, with their shares and the shares' slopes. */
typedef struct axis {
    int count;
    int64_t at[2];
    double share[2], slope[2];
} axis;

static inline axis only_pixel(int64_t at) {
    return (axis){.count = 1, .at = {at}, .share = {1}};
}

/* At `origin` + `offset`, which is not NaN, in an image that is 0 outside [0, size). */
static inline axis padded_axis(int64_t origin, double offset, int64_t size) {
    axis a = {0};
    if (fabs(offset) > 0x1p40) return a;
    const double whole = floor(offset);
    for (int k = 0; k < 2; k++) {
        const int64_t at = origin + (int64_t)whole + k;
        if (at < 0 || at >= size) continue;
        a.at[a.count] = at;
        a.share[a.count] = k ? offset - whole : whole + 1 - offset;
        a.slope[a.count++] = k ? 1 : -1;
    }
    return a;
}

/* The same with the position clamped to the image. */
static inline axis clamped_axis(int64_t origin, double offset, int64_t size) {
    if (offset <= (double)-origin) return only_pixel(0);
    if (offset >= (double)(size - 1 - origin)) return only_pixel(size - 1);
    return padded_axis(origin, offset, size);
}

/* For pixel `at` of a resize from `from` pixels to `to`. */
static inline axis resized_axis(int64_t at, int64_t from, int64_t to) {
    const int64_t scaled = avk_max((2 * at + 1) * from - to, 0);
    const int64_t first = scaled / (2 * to), rest = scaled % (2 * to);
    if (rest == 0 || first == from - 1) return only_pixel(first);
    const double whole = (double)(2 * to);
    return (axis){.count = 2,
                  .at = {first, first + 1},
                  .share = {(whole - (double)rest) / whole, (double)rest / whole}};
}

typedef struct sample {
    axis down, across;
    bool is_nan; /* the position is, and so it reads nothing */
} sample;

#define FOR_EACH_CORNER(s, i, j)                                                                   \
    for (int(i) = 0; (i) < (s).down.count; (i)++)                                                  \
        for (int(j) = 0; (j) < (s).across.count; (j)++)

/* Where pixel (y, x) looks, by channels `first` and `first` + 1 of a flow. */
static inline sample warped_sample(const avk_tensor *flow, int64_t n, int64_t first, int64_t y,
                                   int64_t x, int64_t padding) {
    const double right = get(flow, n, first, y, x), down = get(flow, n, first + 1, y, x);
    if (isnan(right) || isnan(down)) return (sample){.is_nan = true};
    axis (*const axis_at)(int64_t, double, int64_t) =
        padding == AVK_PADDING_BORDER ? clamped_axis : padded_axis;
    return (sample){.down = axis_at(y, down, flow->shape[2]),
                    .across = axis_at(x, right, flow->shape[3])};
}

/* Where pixel (y, x) of an image of the shape `to` looks in one of the shape `from`. */
static inline sample resized_sample(const int64_t *from, const int64_t *to, int64_t y, int64_t x) {
    return (sample){.down = resized_axis(y, from[2], to[2]),
                    .across = resized_axis(x, from[3], to[3])};
}

static inline double sample_of(const avk_tensor *image, int64_t n, int64_t c, const sample *s) {
    double sum = s->is_nan ? NAN : 0;
    FOR_EACH_CORNER(*s, i, j)
    sum += s->down.share[i] * s->across.share[j] * get(image, n, c, s->down.at[i], s->across.at[j]);
    return sum;
}

#endif
