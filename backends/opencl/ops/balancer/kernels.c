#include "backends/opencl/program.h"
#include "core/ops/balancer.h"

extern const char avk_balancer_general_cl[], avk_balancer_quads_cl[], avk_balancer_passes_cl[];

enum { NUDGED = 4 };

#define PASSES DEFINITION(AVK_BALANCER_EPSILON), avk_balancer_passes_cl

static const avk_cl_program general = {
    .name = "balancer/general",
    .sources = SOURCES(avk_balancer_general_cl, PASSES),
    .constants = CONSTANTS(CONSTANT(NUDGED)),
};
static const avk_cl_program quads = {
    .name = "balancer/quads",
    .sources = SOURCES(avk_balancer_quads_cl, PASSES),
    .constants = CONSTANTS(CONSTANT(NUDGED)),
};

enum {
    CHANNELS = 2, /* the dimension */
    ITEMS_PER_UNIT =
        512, /* for each compute unit: enough loads in flight, and few slices to merge */
    SHORTEST_SLICE = 8,
    LONGEST_SLICE = 512, /* bounds the roundings that pile up in one */
    MOST_LANES = 128,
};

/* The tensor with four neighbours along its last dimension counted as one. */
static avk_tensor in_units(avk_tensor tensor, const avk_cl_program *program) {
    if (program != &quads) return tensor;
    tensor.shape[tensor.rank - 1] /= 4;
    tensor.strides[tensor.rank - 1] = 4;
    return tensor;
}

typedef struct plan {
    int64_t lanes, items;
    avk_tensor moments, lines;
    size_t bytes;
} plan;

static plan plan_of(const avk_call *call, const avk_cl_program *program) {
    const avk_balancer_backward_desc *op = call->desc;
    const avk_tensor x = in_units(op->input, program);
    const int64_t each = avk_element_count(&x) / x.shape[CHANNELS];
    const int64_t filling = avk_cl_device_of(call->device)->compute_units * ITEMS_PER_UNIT;
    const int64_t wanted =
        avk_max(avk_min(filling / x.shape[CHANNELS], avk_ceil_div(each, SHORTEST_SLICE)),
                avk_ceil_div(each, LONGEST_SLICE));
    plan p = {.lanes = x.rank == 4 ? avk_min(avk_min(x.shape[3], MOST_LANES), wanted) : 1};
    const int64_t slices = wanted / p.lanes * p.lanes, channels = op->input.shape[CHANNELS];
    p.items = x.shape[CHANNELS] * slices;
    p.moments = avk_cl_carve(call, &p.bytes, channels, slices, 4, 1);
    p.lines = avk_cl_carve(call, &p.bytes, 3, channels, 1, 1);
    return p;
}

/* The offset from a channel's first element to the one this far through it. */
static cl_long spot_in(const avk_tensor *x, double share) {
    const int64_t each = avk_element_count(x) / x->shape[CHANNELS];
    int64_t rest = (int64_t)(share * (double)each), offset = 0;
    for (int d = x->rank - 1; d >= 0; d--) {
        if (d == CHANNELS) continue;
        offset += rest % x->shape[d] * x->strides[d];
        rest /= x->shape[d];
    }
    return offset;
}

static avk_status run(const avk_call *call, const avk_cl_program *program) {
    const avk_balancer_backward_desc *op = call->desc;
    const plan p = plan_of(call, program);
    const avk_tensor x = in_units(op->input, program), grad = in_units(op->grad_output, program),
                     out = in_units(op->grad_input, program);
    const bool across_channels = program == &quads && x.rank == 3;
    const cl_float limits[] = {(float)op->min_mean, (float)op->max_mean, (float)op->min_rms,
                               (float)op->max_rms};
    /* In step with no likely period. */
    const cl_long spots[4] = {spot_in(&op->input, 0.236), spot_in(&op->input, 0.541),
                              spot_in(&op->input, 0.854)};
    avk_call on_input = *call;
    on_input.dtype = x.dtype;
    AVK_TRY(avk_cl_launch_items(&on_input, program, "measure", p.items, TENSOR(x),
                                TENSOR(p.moments), STRUCT(spots), LONG(p.lanes),
                                INT(across_channels)));
    AVK_TRY(avk_cl_launch_groups(call, program, "solve", op->input.shape[CHANNELS],
                                 TENSOR(op->input), TENSOR(p.moments), TENSOR(p.lines),
                                 STRUCT(spots), STRUCT(limits), FLOAT(op->grad_scale)));
    return avk_cl_launch_items(
        call, program, "nudge",
        avk_element_count(&x) / x.shape[1] * avk_ceil_div(x.shape[1], NUDGED), TENSOR(x),
        TENSOR(grad), TENSOR(out), TENSOR(p.lines), INT(across_channels));
}

static bool takes_types(const avk_call *call) {
    const avk_balancer_backward_desc *op = call->desc;
    return avk_cl_takes_type(call) && op->input.dtype != AVK_FLOAT64;
}

static bool has_quads(const avk_call *call) {
    const avk_balancer_backward_desc *op = call->desc;
    return takes_types(call) && op->input.shape[op->input.rank - 1] % 4 == 0 &&
           avk_cl_has_quads(&op->input) && avk_cl_has_quads(&op->grad_output) &&
           avk_cl_has_quads(&op->grad_input);
}

static size_t quads_workspace(const avk_call *call) {
    return plan_of(call, &quads).bytes;
}

static avk_status run_quads(const avk_call *call) {
    return run(call, &quads);
}

static size_t general_workspace(const avk_call *call) {
    return plan_of(call, &general).bytes;
}

static avk_status run_general(const avk_call *call) {
    return run(call, &general);
}

const avk_cl_op avk_opencl_balancer_backward = {
    .kernels = KERNELS(
        {.name = "quads", .accepts = has_quads, .workspace = quads_workspace, .run = run_quads},
        {.name = "general",
         .accepts = takes_types,
         .workspace = general_workspace,
         .run = run_general}),
    .programs = PROGRAMS(&quads, &general),
};
