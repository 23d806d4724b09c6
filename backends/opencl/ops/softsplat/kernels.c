#include "backends/opencl/program.h"
#include "backends/opencl/teams.h"
#include "core/ops/softsplat.h"

extern const char avk_softsplat_motion_cl[], avk_softsplat_gather_cl[],
    avk_softsplat_gather_backward_cl[], avk_softsplat_windows_cl[];

enum { LIST_LIMIT = 32, RUN = 32, FEW = 4, MANY = 8, TEAM = 4 };

/* For each compute unit, in launches that mostly have nothing to do. */
enum { SCATTER_ITEMS = 4096 };

enum { WINDOW_GROUP = 256, WINDOW_PLANES = 4, TILE_H = 16, TILE_W = 32 };

#define MODES                                                                                      \
    CONSTANT(AVK_SPLAT_SUM), CONSTANT(AVK_SPLAT_SOFT), CONSTANT(AVK_SPLAT_EPS_ADD),                \
        CONSTANT(AVK_SPLAT_EPS_ZERO), CONSTANT(AVK_SPLAT_EPS_CLIP)

#define MOTION DEFINITION(AVK_SPLAT_EPSILON), avk_softsplat_motion_cl

static const avk_cl_program gather = {
    .name = "softsplat/gather",
    .sources =
        SOURCES(avk_teams_cl, MOTION, avk_softsplat_gather_cl, avk_softsplat_gather_backward_cl),
    .constants = CONSTANTS(MODES, CONSTANT(LIST_LIMIT), CONSTANT(RUN), CONSTANT(FEW),
                           CONSTANT(MANY), CONSTANT(TEAM)),
};
static const avk_cl_program windows = {
    .name = "softsplat/windows",
    .sources = SOURCES(MOTION, avk_softsplat_windows_cl),
    .constants = CONSTANTS(MODES, CONSTANT(TILE_H), CONSTANT(TILE_W)),
    .group = WINDOW_GROUP,
};

/* One splat, for forward or for the quotients that backward needs. */
typedef struct splat {
    const avk_tensor *input, *flow, *metric;
    int64_t mode, eps, deterministic;
    int64_t channels; /* the input's, or 0 for the weights alone */
    avk_tensor out, divisors;
    avk_tensor cells, links, marks, slot_of, slots, overflows, heavy;
    size_t bytes;
    bool by_quads;
} splat;

#define SPLAT_OF(op)                                                                               \
    {.input = &(op)->input,                                                                        \
     .flow = &(op)->flow,                                                                          \
     .metric = &(op)->metric,                                                                      \
     .mode = (op)->mode,                                                                           \
     .eps = (op)->eps,                                                                             \
     .deterministic = (op)->deterministic}
#define LISTS(s)                                                                                   \
    TENSOR((s)->cells), TENSOR((s)->links), TENSOR((s)->marks), TENSOR((s)->slot_of),              \
        TENSOR((s)->slots), TENSOR((s)->overflows), TENSOR((s)->heavy), INT((s)->mode)

static int64_t pixel_count(const avk_tensor *input) {
    return input->shape[0] * input->shape[2] * input->shape[3];
}

/* Whether faint weights need lifting: see motion.cl. */
static bool lifts(const avk_call *call, const avk_tensor *metric, int64_t eps) {
    return avk_cl_device_of(call->device)->flushes && avk_present(metric) &&
           eps == AVK_SPLAT_EPS_ZERO;
}

static void carve_lists(const avk_call *call, splat *s) {
    const int64_t batch = s->input->shape[0], height = s->input->shape[2],
                  width = s->input->shape[3];
    s->cells = avk_cl_carve(call, &s->bytes, batch, height + 1, width + 1, 2);
    s->links = avk_cl_carve(call, &s->bytes, batch, height, width, 4);
    s->marks = avk_cl_carve(call, &s->bytes, batch, avk_ceil_div(height, RUN), width, 1);
    s->slot_of = avk_cl_carve(call, &s->bytes, batch, height + 1, width + 1, 1);
    s->slots = avk_cl_carve(call, &s->bytes, pixel_count(s->input) / (LIST_LIMIT + 1),
                            s->channels + 1, 4, 3);
    s->overflows = avk_cl_carve(call, &s->bytes, 1, 1, 1, 1);
    if (lifts(call, s->metric, s->eps))
        s->heavy = avk_cl_carve(call, &s->bytes, batch, height, width, 1);
}

/* Sources and slots have 32-bit numbers. */
static bool takes(const avk_call *call, const avk_tensor *input) {
    return avk_cl_takes_type(call) && input->shape[2] * input->shape[3] <= INT32_MAX &&
           pixel_count(input) / LIST_LIMIT <= INT32_MAX;
}

static avk_status run_splat(const avk_call *call, const splat *s) {
    const int64_t cells = avk_element_count(&s->slot_of);
    AVK_TRY(avk_cl_launch_items(call, &gather, "clear", avk_ceil_div(cells, 2), LISTS(s)));
    AVK_TRY(avk_cl_launch_items(call, &gather, "link", pixel_count(s->input), TENSOR(*s->flow),
                                TENSOR(*s->metric), LISTS(s)));
    if (s->deterministic) AVK_TRY(avk_cl_launch_items(call, &gather, "sort", cells, LISTS(s)));

    const int64_t runs = avk_element_count(&s->marks) * (s->channels + 1);
    const int64_t filling = avk_cl_device_of(call->device)->compute_units * SCATTER_ITEMS;
    for (int measuring = 1; measuring >= 0; measuring--)
        AVK_TRY(avk_cl_launch_items(call, &gather, "scatter", avk_min(runs, filling),
                                    TENSOR(*s->input), LISTS(s), INT(measuring)));

    const bool few = s->channels <= FEW;
    const int64_t layers = few ? 1 : avk_ceil_div(s->channels, MANY);
    const int64_t items = avk_cl_block_items(s->input, layers);
    const char *kernel = s->by_quads ? "gather_quads" : few ? "gather_few" : "gather_many";
    return avk_cl_launch_items(call, &gather, kernel, items, TENSOR(*s->input), LISTS(s),
                               TENSOR(s->out), TENSOR(s->divisors), INT(s->eps), LONG(layers));
}

static splat forward_splat(const avk_call *call) {
    const avk_softsplat_desc *op = call->desc;
    splat s = SPLAT_OF(op);
    s.channels = op->input.shape[1];
    s.out = op->output;
    s.by_quads = s.channels % MANY == 0 && avk_cl_has_channel_runs(&op->input, 4) &&
                 avk_cl_has_channel_runs(&op->output, 4);
    carve_lists(call, &s);
    return s;
}

static bool forward_takes(const avk_call *call) {
    return takes(call, &((const avk_softsplat_desc *)call->desc)->input);
}

static size_t forward_workspace(const avk_call *call) {
    return forward_splat(call).bytes;
}

static avk_status forward(const avk_call *call) {
    const splat s = forward_splat(call);
    return run_splat(call, &s);
}

static int64_t plane_count(const avk_softsplat_desc *op) {
    return op->input.shape[1] + (op->mode != AVK_SPLAT_SUM);
}

static bool adds_in_place(const avk_softsplat_desc *op) {
    return op->mode == AVK_SPLAT_SUM && op->output.dtype == AVK_FLOAT32 &&
           avk_is_dense(&op->output) && avk_cl_has_quads(&op->output);
}

static avk_tensor window_sums(const avk_call *call, size_t *bytes) {
    const avk_softsplat_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    return adds_in_place(op)
               ? op->output
               : avk_cl_carve(call, bytes, shape[0], plane_count(op), shape[2], shape[3]);
}

static int64_t tile_count(const avk_tensor *input) {
    return input->shape[0] * avk_ceil_div(input->shape[2], TILE_H) *
           avk_ceil_div(input->shape[3], TILE_W);
}

/* Its other two launches have an item for each pixel at most. */
static bool windows_take(const avk_call *call) {
    const avk_softsplat_desc *op = call->desc;
    return !op->deterministic && !lifts(call, &op->metric, op->eps) &&
           plane_count(op) <= WINDOW_PLANES && forward_takes(call) &&
           avk_cl_have_stacks((const avk_tensor *[]){&op->input, NULL}) &&
           avk_cl_fits(call, &windows, tile_count(&op->input) * (TILE_H * TILE_W / WINDOW_GROUP));
}

static size_t windows_workspace(const avk_call *call) {
    size_t bytes = 0;
    window_sums(call, &bytes);
    return bytes;
}

static avk_status run_windows(const avk_call *call) {
    const avk_softsplat_desc *op = call->desc;
    const avk_tensor sums = window_sums(call, &(size_t){0});
    AVK_TRY(avk_cl_launch_items(call, &windows, "clear", avk_ceil_div(avk_element_count(&sums), 4),
                                TENSOR(sums)));
    AVK_TRY(avk_cl_launch_groups(call, &windows, "add_windows", tile_count(&op->input),
                                 TENSOR(op->input), TENSOR(op->flow), TENSOR(op->metric),
                                 INT(op->mode), TENSOR(sums)));
    if (adds_in_place(op)) return AVK_OK;
    return avk_cl_launch_items(call, &windows, "finish", pixel_count(&op->input), TENSOR(sums),
                               TENSOR(op->output), INT(op->mode), INT(op->eps));
}

const avk_cl_op avk_opencl_softsplat = {
    .kernels = KERNELS({.name = "windows",
                        .layout = AVK_UNIT_ROWS,
                        .accepts = windows_take,
                        .workspace = windows_workspace,
                        .run = run_windows},
                       {.name = "gather",
                        .accepts = forward_takes,
                        .workspace = forward_workspace,
                        .run = forward}),
    .programs = PROGRAMS(&windows, &gather),
};

static splat backward_splat(const avk_call *call, bool channels_last) {
    const avk_softsplat_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    splat s = SPLAT_OF(op);
    if (op->mode == AVK_SPLAT_SUM) return s;
    s.divisors = avk_cl_carve(call, &s.bytes, shape[0], 1, shape[2], shape[3]);
    if (avk_present(&op->grad_flow) || avk_present(&op->grad_metric)) {
        s.channels = shape[1];
        s.by_quads = channels_last;
        s.out = channels_last
                    ? avk_cl_carve(call, &s.bytes, shape[0], shape[2], shape[3], shape[1])
                    : avk_cl_carve(call, &s.bytes, shape[0], shape[1], shape[2], shape[3]);
        if (channels_last) avk_move_dim(&s.out, 3, 1);
    }
    carve_lists(call, &s);
    return s;
}

static avk_status run_backward(const avk_call *call, bool channels_last) {
    const avk_softsplat_backward_desc *op = call->desc;
    const splat s = backward_splat(call, channels_last);
    if (op->mode != AVK_SPLAT_SUM) AVK_TRY(run_splat(call, &s));
    return avk_cl_launch_items(
        call, &gather, channels_last ? "backward_pixels" : "backward",
        channels_last ? avk_cl_block_items(&op->input, 1) * TEAM : pixel_count(&op->input),
        TENSOR(op->grad_output), TENSOR(op->input), TENSOR(s.out), TENSOR(op->flow),
        TENSOR(op->metric), INT(op->mode), TENSOR(s.divisors), TENSOR(s.heavy),
        TENSOR(op->grad_input), TENSOR(op->grad_flow), TENSOR(op->grad_metric));
}

static bool backward_takes(const avk_call *call) {
    return takes(call, &((const avk_softsplat_backward_desc *)call->desc)->input);
}

static size_t backward_workspace(const avk_call *call) {
    return backward_splat(call, /*channels_last=*/false).bytes;
}

static avk_status backward(const avk_call *call) {
    return run_backward(call, /*channels_last=*/false);
}

static bool pixels_take(const avk_call *call) {
    const avk_softsplat_backward_desc *op = call->desc;
    return backward_takes(call) && op->input.shape[1] % MANY == 0 &&
           avk_cl_has_channel_runs(&op->input, 4) && avk_cl_has_channel_runs(&op->grad_output, 4) &&
           (!avk_present(&op->grad_input) || avk_cl_has_channel_runs(&op->grad_input, 4));
}

static size_t pixels_workspace(const avk_call *call) {
    return backward_splat(call, /*channels_last=*/true).bytes;
}

static avk_status run_pixels(const avk_call *call) {
    return run_backward(call, /*channels_last=*/true);
}

static const avk_operand_layout any_motion[] = {{"flow", AVK_ANY_STRIDES},
                                                {"metric", AVK_ANY_STRIDES},
                                                {"grad_flow", AVK_ANY_STRIDES},
                                                {"grad_metric", AVK_ANY_STRIDES},
                                                {0}};

/* `general` is `gather` without the copies that make its accesses adjacent. */
const avk_cl_op avk_opencl_softsplat_backward = {
    .kernels = KERNELS({.name = "gather",
                        .layout = AVK_UNIT_ROWS,
                        .accepts = backward_takes,
                        .workspace = backward_workspace,
                        .run = backward},
                       {.name = "pixels",
                        .layout = AVK_UNIT_CHANNELS,
                        .accepts = pixels_take,
                        .workspace = pixels_workspace,
                        .run = run_pixels,
                        .except = any_motion},
                       {.name = "general",
                        .accepts = backward_takes,
                        .workspace = backward_workspace,
                        .run = backward}),
    .programs = PROGRAMS(&gather),
};
