#include "backends/opencl/compact.h"

extern const char avk_bilinear_cl[], avk_warp_concat_general_cl[];

DEFINE_BOTH_PROGRAMS(warp_concat, SOURCES(avk_bilinear_cl, avk_warp_concat_general_cl), {0});

static avk_status forward(const avk_call *call, const avk_cl_program *program) {
    const avk_warp_concat_desc *op = call->desc;
    const int64_t *field = op->images[0].shape;
    int64_t filled = 0;
    int last = AVK_WARP_CONCAT_IMAGES - 1;
    while (!avk_present(&op->images[last])) last--;
    for (int i = 0; i <= last; i++) {
        if (!avk_present(&op->images[i])) continue;
        const int64_t end = i == last ? op->output.shape[1] : filled + op->images[i].shape[1];
        AVK_TRY(avk_cl_launch_items(call, program, "piece", avk_cl_block_items(&op->output, 1),
                                    TENSOR(op->images[i]), TENSOR(op->flows[i]), TENSOR(op->output),
                                    LONG(filled), LONG(end), INT(field[2]), INT(field[3]),
                                    FLOAT(op->gains[i])));
        filled = end;
    }
    return AVK_OK;
}

DEFINE_BOTH_RUNS(warp_concat, forward)

const avk_cl_op avk_opencl_warp_concat = {
    .kernels = KERNELS(BOTH_KERNELS(warp_concat, avk_cl_takes_type, NULL)),
    .programs = PROGRAMS(&compact, &general),
};
