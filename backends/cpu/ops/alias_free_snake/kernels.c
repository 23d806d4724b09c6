/* The alias-free Snake's entries, which choose the direction of the lanes. */
#include "backends/cpu/ops/alias_free_snake/alias_free_snake.h"

static joining joining_of(const avk_tensor *taps, float gain, int centre) {
    static const double kaiser[] = AVK_KAISER_FILTER;
    joining f = {.centre = centre};
    for (int k = 0; k < AVK_SNAKE_TAPS; k++)
        f.taps[k] =
            gain * (avk_present(taps) ? element(row_of(taps, k, 0, 0), 0) : (float)kaiser[k]);
    return f;
}

#define FILTERS_OF(op)                                                                             \
    joining_of(&(op)->up, 2, AVK_UP_CENTRE((op)->causal)),                                         \
        joining_of(&(op)->down, 1, AVK_DOWN_CENTRE((op)->causal)), (op)->causal == AVK_CAUSAL_BOTH

static bool goes_across(const avk_tensor *input) {
    const int64_t channels = input->shape[1];
    return has_short_rows(input) ||
           (input->strides[1] == 1 && channels > 1 && 2 * channels >= LANES);
}

static size_t forward_workspace(const avk_call *call) {
    return table_bytes(&PARAMETERS_OF((const avk_alias_free_snake_desc *)call->desc, call));
}

static void forward(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    const job j = {&op->input, &op->output, NULL, FILTERS_OF(op), PARAMETERS_OF(op, call)};
    write_settings(call, &j.parameters);
    (goes_across(&op->input) ? run_across : forward_along)(call, &j);
}

static parameters backward_parameters(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    parameters p = PARAMETERS_OF(op, call);
    p.parts = goes_across(&op->input)
                  ? parts_across(&op->input)
                  : op->input.shape[0] * avk_ceil_div(op->input.shape[2], SEGMENT);
    p.gradients[BY_A] = &op->grad_alpha;
    p.gradients[BY_B] = &op->grad_beta;
    return p;
}

static size_t backward_workspace(const avk_call *call) {
    const parameters p = backward_parameters(call);
    return table_bytes(&p);
}

static void backward(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const job j = {&op->input, &op->grad_input, &op->grad_output, FILTERS_OF(op),
                   backward_parameters(call)};
    write_settings(call, &j.parameters);
    (goes_across(&op->input) ? run_across : backward_along)(call, &j);
    finish_sums(call, &j.parameters);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, alias_free_snake, forward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = forward_workspace);
DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, alias_free_snake_backward, backward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = backward_workspace);
