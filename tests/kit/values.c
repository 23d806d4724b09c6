#include "tests/kit/values.h"

uint64_t random_bits(uint64_t seed, int64_t index) {
    /* SplitMix64's finaliser, over a counter. */
    uint64_t z = seed * 0xd1342543de82ef95 + (uint64_t)index * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

double random_uniform(uint64_t seed, int64_t index) {
    return ((double)(random_bits(seed, index) >> 12) + 0.5) * 0x1p-52;
}

/* The sum of three uniform numbers is bell-shaped enough, and far quicker than a logarithm. */
double random_normal(uint64_t seed, int64_t index) {
    const uint64_t bits = random_bits(seed, index), mask = (1 << 21) - 1;
    const uint64_t sum = (bits & mask) + (bits >> 21 & mask) + (bits >> 42 & mask);
    return ((double)sum * 0x1p-21 - 1.5) * 2.0000001;
}

void for_ranges(int64_t count, void (*body)(void *, int64_t, int64_t), void *argument) {
    enum { RANGE = 1 << 18 };
    if (count <= RANGE) {
        body(argument, 0, count);
        return;
    }
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
    for (int64_t begin = 0; begin < count; begin += RANGE)
        body(argument, begin, count - begin < RANGE ? count : begin + RANGE);
}

typedef struct filling {
    const avk_tensor *tensor;
    draw_function *draw;
    const void *argument;
    uint64_t seed;
} filling;

static void fill_range(void *argument, int64_t begin, int64_t end) {
    const filling *f = argument;
    for (int64_t i = begin; i < end; i++) set_value(f->tensor, i, f->draw(f->argument, f->seed, i));
}

void fill_with(problem *p, const avk_tensor *t, draw_function *draw, const void *argument) {
    filling f = {t, draw, argument, p ? ++p->seed : 0};
    for_ranges(avk_element_count(t), fill_range, &f);
}

static double draw_normal(const void *argument, uint64_t seed, int64_t index) {
    const double *terms = argument;
    return terms[0] + terms[1] * random_normal(seed, index);
}

void fill_normal(problem *p, const avk_tensor *t, double mean, double deviation) {
    fill_with(p, t, draw_normal, (double[]){mean, deviation});
}

static double draw_uniform(const void *argument, uint64_t seed, int64_t index) {
    const double *terms = argument;
    return terms[0] + terms[1] * random_uniform(seed, index);
}

void fill_uniform(problem *p, const avk_tensor *t, double low, double high) {
    fill_with(p, t, draw_uniform, (double[]){low, high - low});
}

typedef struct motion {
    int64_t height, width;
    double reach;
    bool smooth, whole, wild;
} motion;

/* Normal values on a grid, interpolated between. */
static double smooth_noise(const motion *m, uint64_t seed, int64_t index) {
    enum { CELL = 32 };
    const int64_t x = index % m->width, y = index / m->width % m->height,
                  pitch = m->width / CELL + 2;
    const int64_t knot = index / (m->width * m->height) * (m->height / CELL + 2) * pitch +
                         y / CELL * pitch + x / CELL;
    const double right = ((double)(x % CELL) + 0.5) / CELL,
                 down = ((double)(y % CELL) + 0.5) / CELL;
    double value = 0;
    for (int k = 0; k < 4; k++)
        value += random_normal(seed, knot + k / 2 * pitch + k % 2) * (k % 2 ? right : 1 - right) *
                 (k / 2 ? down : 1 - down);
    return value;
}

static double draw_motion(const void *argument, uint64_t seed, int64_t index) {
    static const double extremes[] = {1e30, -1e30, 3e9, -3e9, INFINITY, -INFINITY, NAN, -1e-10};
    const motion *m = argument;
    const uint64_t luck = random_bits(~seed, index) % 512;
    if (m->wild && luck < sizeof extremes / sizeof *extremes) return extremes[luck];
    const double value =
        m->reach * (m->smooth ? smooth_noise(m, seed, index) : random_normal(seed, index));
    return m->whole ? round(value) : value;
}

void fill_motion(problem *p, const avk_tensor *t, double reach) {
    const motion m = {t->shape[2],
                      t->shape[3],
                      reach,
                      spec_is(p, "motion", "smooth"),
                      spec_is(p, "motion", "whole"),
                      spec_is(p, "motion", "wild")};
    fill_with(p, t, draw_motion, &m);
}

typedef struct scaling {
    const avk_tensor *tensor;
    double factor;
} scaling;

static double draw_magnitude(const void *argument, uint64_t seed, int64_t index) {
    (void)seed;
    const scaling *s = argument;
    return s->factor * fabs(value_at(s->tensor, index));
}

void scale_magnitudes(const avk_tensor *t, double factor) {
    fill_with(NULL, t, draw_magnitude, &(scaling){t, factor});
}

static double draw_copy(const void *argument, uint64_t seed, int64_t index) {
    (void)seed;
    return value_at(argument, index);
}

void convert_values(const avk_tensor *to, const avk_tensor *from) {
    fill_with(NULL, to, draw_copy, from);
}

double relative_error(const avk_tensor *got, const avk_tensor *exact) {
    const int64_t count = avk_element_count(exact);
    double error = 0, size = 0;
#ifdef _OPENMP
#pragma omp parallel for reduction(+ : error, size) if (count > 1 << 22)
#endif
    for (int64_t i = 0; i < count; i++) {
        const double want = value_at(exact, i), miss = value_at(got, i) - want;
        error += miss * miss;
        size += want * want;
    }
    return error == 0 ? 0 : sqrt(error / size);
}
