#include <stdlib.h>

#include "tests/kit/case.h"

#define DEFAULTS                                                                                   \
    "shape=40x6x48 channel_dim=-1 min_mean=-0.1 max_mean=0.1 min_rms=0.8 max_rms=1.2 "             \
    "grad_scale=0.04 shift=0 spread=1 outlier=0"

typedef struct moments {
    double mean, deviation;
} moments;

typedef struct channels {
    int64_t count, stride;
    moments *of;
} channels;

static moments *moments_at(const channels *c, int64_t index) {
    return &c->of[index / c->stride % c->count];
}

static channels measure(const problem *p) {
    const avk_balancer_backward_desc *op = p->desc;
    const avk_tensor *x = &op->input;
    const int64_t dim = (op->channel_dim + x->rank) % x->rank, total = avk_element_count(x);
    channels c = {x->shape[dim], x->strides[dim],
                  must_alloc((size_t)x->shape[dim] * sizeof(moments))};
    for (int64_t i = 0; i < c.count; i++) c.of[i] = (moments){0, 0};
    const double each = (double)total / (double)c.count;
    for (int64_t i = 0; i < total; i++) moments_at(&c, i)->mean += value_at(x, i);
    for (int64_t i = 0; i < c.count; i++) c.of[i].mean /= each;
    for (int64_t i = 0; i < total; i++) {
        moments *m = moments_at(&c, i);
        m->deviation += (value_at(x, i) - m->mean) * (value_at(x, i) - m->mean);
    }
    for (int64_t i = 0; i < c.count; i++) c.of[i].deviation = sqrt(c.of[i].deviation / each);
    return c;
}

typedef struct shaping {
    const avk_tensor *x;
    channels drawn;
    double shift, spread;
} shaping;

/* Gives the channels, in turn, every pairing of a mean and an RMS well below, inside and well above
 * the limits, since a channel within rounding of a limit may take either side. */
static double draw_shaped(const void *argument, uint64_t seed, int64_t index) {
    (void)seed;
    static const double ratios[] = {0.5, 0, -0.5}, sizes[] = {2, 0.4, 1};
    const shaping *s = argument;
    const moments *m = moments_at(&s->drawn, index);
    const int64_t c = m - s->drawn.of;
    const double ratio = ratios[c % 3], deviation = sizes[c / 3 % 3] / sqrt(1 + ratio * ratio);
    const double z = m->deviation > 0 ? (value_at(s->x, index) - m->mean) / m->deviation : 0;
    return s->shift + s->spread * deviation * (z + ratio);
}

static void fill(problem *p) {
    const avk_balancer_backward_desc *op = p->desc;
    fill_normal(p, &op->input, 0, 1);
    fill_normal(p, &op->grad_output, 0, 1);
    const double outlier = spec_number(p, "outlier", 0); /* a first element far from the rest */
    if (outlier != 0) set_value(&op->input, 0, outlier);
    const shaping s = {&op->input, measure(p), spec_number(p, "shift", 0),
                       spec_number(p, "spread", 1)};
    fill_with(p, &op->input, draw_shaped, &s);
    free(s.drawn.of);
}

/* The nudge is grad_scale times a line of unit RMS in the standard score z. Its coefficients may
 * err by 64 roundings, and the mean by 4 of its own. */
static void allow(const problem *exact, problem *allowed) {
    const avk_balancer_backward_desc *op = exact->desc;
    const channels c = measure(exact);
    for (int64_t i = 0, total = avk_element_count(&op->input); i < total; i++) {
        const moments *m = moments_at(&c, i);
        const double per_deviation = m->deviation > 1e-10 ? 1 / m->deviation : 0;
        const double z = fabs(value_at(&op->input, i) - m->mean) * per_deviation;
        const double nudge =
            fabs(op->grad_scale) * (64 * (1 + z) + 4 * fabs(m->mean) * per_deviation);
        set_value(tensor_named(allowed, "grad_input"), i,
                  fabs(value_at(&op->grad_output, i)) * (4 + nudge) * ROUNDOFF);
    }
    free(c.of);
}

#define SPEECH "shape=800x64x512"
#define CPU_SPEECH "shape=400x32x512"

static const tagged_spec specs[] = {
    {"shape=40x6x48 l2=1e-6", CONFORM | SMOKE},
    {"shape=6x18x7x24 channel_dim=1 l2=1e-6"},
    {"shape=50x1/37x2/9x3/70x4/33x5/65x7/300x8/17x9/31x15/32x16/33x17/64x31/129x32/5x33/2x63/"
     "257x64"},
    {"shape=9x65/40x127/41x128/7x129/130x192/9x255/66x256/3x257/20x384/33x513/19x1920/3x4100"},
    {"shape=3x9x1/3x9x2/30x9x3/2x10x7/5x9x8/3x11x19/4x9x31/2x9x33/3x9x64/2x9x255/3x9x257/1x9x1025 "
     "channel_dim=1"},
    {"shape=9x4100/2x20000/300x1/1x70001 channel_dim=0"},
    {"shape=70001x9/9000x40/300x9x130/2x70000x3/3x70000 channel_dim=1 types=float32+float16"},
    {"shape=20/1/2x3x2x9x2x3/2x2x2x2x2x2x2x9/9x2x3x4 channel_dim=0/0/3/7/-4"},
    {"shape=33x9x15/33x9x16/32x9x127/32x9x128/2x3x513/3x2x1032/5x130x9/130x5x72 channel_dim=1"},
    {"shape=65x9x66/9x130x64/8x3x8x9 channel_dim=0/1/3"},
    {"shape=65x9x66/8x130x63/129x2x8/64x3x64 channel_dim=0/0/0/0/1/1/1/1/2/2/2/2 crossed=1"},
    {"shape=70x129/70x129/9x3x2x65/9x3x2x65 channel_dim=0/1/1/2 crossed=1"},
    {"shape=65x9x66 input.type=float32/float16/bfloat16 in_place=1 crossed=1"},
    {"shape=0x9/9x0"},
    {"shape=20000x2/2x20000 channel_dim=1/0 outlier=1e4 types=float32"},
    {"shape=30x9x20 channel_dim=1/2 in_place=1"},
    {"shape=30x9x24 channel_dim=1/2 input.type=float32/float32/float16/float16/bfloat16/bfloat16"},
    {"shape=30x9x24 channel_dim=1/2 min_mean=0.3 max_mean=-0.3 min_rms=1.5 max_rms=0.6"},
    {"min_mean=-inf max_mean=inf min_rms=0/0.8 max_rms=inf"},
    {"shape=300x9x24 channel_dim=1/2 shift=1e4 types=float32+float64"},
    {"shape=30x9x24 channel_dim=1/2 shift=0/0/0.1/0.1/300/300/1e-12/1e-12 spread=0"},
    {"shape=30x9x24 channel_dim=1/2 shift=1/1/300/300 spread=1e-6/1e-6/10/10"},
    {"shape=30x9x24 channel_dim=1/2 input.scale=1e-8/1e-8/1e15/1e15 types=float32+bfloat16"},
    {"grad_output.scale=2e4"},
    {"shape=30x9x24 channel_dim=1/2 input.nan=1/1/0/0/0/0 grad_output.nan=0/0/1/1/0/0 "
     "grad_output.inf=0/0/0/0/1/1"},
    {"shape=30x9x24 channel_dim=1/2 input.inf=1"},
    {"shape=30x9x24 channel_dim=1/2 grad_output.broadcast=7/7/1/1"},

    {"shape=9000x70", THREADED},
    {"shape=3x2x140000 channel_dim=1", THREADED},
    {"shape=2000x1050/7x3x100008 channel_dim=1", STREAMED},
    {"shape=1x99x72", LARGE},
    {"shape=1x9x1001 channel_dim=1", LARGE},
    {"shape=9x3x8 channel_dim=1/2", OCLGRIND},
    {"channel_dim=3", REFUSED, .message = "channel_dim is 3, but input has shape [40, 6, 48]"},
    {"shape= channel_dim=0", REFUSED, .message = "channel_dim is 0"},

    {SPEECH, BENCHMARK, .name = "balancer channels last", .on_cpu = CPU_SPEECH, .cuda = "lines",
     .opencl = "quads"},
    {SPEECH, BENCHMARK, .name = "balancer channels last", .dtype = AVK_FLOAT16, .cuda = "lines",
     .opencl = "quads"},
    {SPEECH " channel_dim=1", BENCHMARK, .name = "balancer channels second", .on_cpu = CPU_SPEECH,
     .cuda = "planes", .opencl = "quads"},

    {"shape=50000x64x8/8000x64x50/2083x64x192/779x64x513/208x64x1920/100x64x192", SWEEP,
     .goal = 1.3},
    {"shape=64x8x50000/64x50x8000/64x192x2083/64x513x779/64x1920x208 channel_dim=1", SWEEP,
     .goal = 1.3},
    {"shape=16x384x776x19 channel_dim=1", SWEEP, .dtype = AVK_FLOAT16, .goal = 1.45},
    {SPEECH " channel_dim=-1/1 cropped=1", SWEEP, .goal = 1.3},
    {SPEECH " channel_dim=-1/1 cropped=1", SWEEP, .dtype = AVK_FLOAT16, .goal = 1.45},
    {"shape=400x64x512/4000x64x512", SCALING},
    {0},
};

const op_case balancer_backward_case = {
    .op = "balancer_backward", .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs};
