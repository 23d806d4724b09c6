/* Reading, writing and drawing the elements of dense host tensors. */
#ifndef KIT_VALUES_H
#define KIT_VALUES_H

#include "core/half.h"
#include "tests/kit/problem.h"

static inline double value_at(const avk_tensor *t, int64_t index) {
    return avk_load(t->data, t->dtype, index);
}

static inline void set_value(const avk_tensor *t, int64_t index, double value) {
    avk_store(t->data, t->dtype, index, value);
}

/* Random numbers that depend on a seed and an index alone, so that any thread can draw any. */
uint64_t random_bits(uint64_t seed, int64_t index);
double random_uniform(uint64_t seed, int64_t index); /* in (0, 1) */
double random_normal(uint64_t seed, int64_t index);

/* Runs `body` over ranges of [0, count), on every core if there is much to do. */
void for_ranges(int64_t count, void (*body)(void *argument, int64_t begin, int64_t end),
                void *argument);

/* Sets each element to draw(argument, seed, index). These ignore an absent tensor. */
typedef double draw_function(const void *argument, uint64_t seed, int64_t index);
void fill_with(problem *p, const avk_tensor *t, draw_function *draw, const void *argument);
void fill_normal(problem *p, const avk_tensor *t, double mean, double deviation);
void fill_uniform(problem *p, const avk_tensor *t, double low, double high);

/* A field of motion in pixels, [N, any, H, W], of the kind that the spec's `motion` names: smooth,
 * rough, whole (integers), or wild (rough, with some values of 1e30 or not finite). */
void fill_motion(problem *p, const avk_tensor *t, double reach);

/* Replaces each element by factor times its absolute value. */
void scale_magnitudes(const avk_tensor *t, double factor);

/* Copies values between tensors of one shape and any types. */
void convert_values(const avk_tensor *to, const avk_tensor *from);

/* |got - exact| / |exact| over the whole tensor; 0 where they are equal. */
double relative_error(const avk_tensor *got, const avk_tensor *exact);

#endif
