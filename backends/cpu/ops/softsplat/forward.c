/* Forward warping. splat.h does the work. */
#include "backends/cpu/vector/splat.h"

static bool accepts(const avk_call *call) {
    return fits_float(call) && can_cut_bands(&((const avk_softsplat_desc *)call->desc)->input);
}

static size_t workspace(const avk_call *call) {
    return splat_workspace(call, &((const avk_softsplat_desc *)call->desc)->input);
}

static void forward(const avk_call *call) {
    const avk_softsplat_desc *op = call->desc;
    const splatting s = {.input = &op->input,
                         .flow = &op->flow,
                         .metric = &op->metric,
                         .mode = op->mode,
                         .eps = op->eps,
                         .output = &op->output};
    splat_all(call, &s, call->workspace);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, softsplat, forward,
                  subnormals_with(&((const avk_softsplat_desc *)call->desc)->metric),
                  .accepts = accepts, .workspace = workspace);
