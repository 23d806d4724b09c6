/* The host's side of scatter.cl. A launcher clears the sums, makes its passes, and finishes. */
#ifndef AVK_OPENCL_SCATTER_H
#define AVK_OPENCL_SCATTER_H

#include "backends/opencl/program.h"

enum { SCATTER_ADD, SCATTER_FIND_LARGEST, SCATTER_ADD_FIXED, FIXED_WORDS = 3 };

extern const char avk_scatter_cl[];

#define SCATTER_CONSTANTS                                                                          \
    CONSTANT(SCATTER_ADD), CONSTANT(SCATTER_FIND_LARGEST), CONSTANT(FIXED_WORDS)

typedef struct avk_cl_scatter {
    avk_tensor gradient, sums; /* absent if it is not wanted */
    int first_pass, last_pass, digits;
    bool is_in_place;
} avk_cl_scatter;

#define SUMS(scatter, pass) TENSOR((scatter).sums), INT(pass), INT((scatter).digits)

/* Carves out the sums. None has more than `terms` terms. */
static inline avk_cl_scatter avk_cl_scatter_into(const avk_call *call, size_t *used,
                                                 const avk_tensor *gradient, bool is_repeatable,
                                                 int64_t terms) {
    avk_cl_scatter s = {.gradient = *gradient, .digits = 62};
    if (!avk_present(gradient)) return s;
    while (INT64_C(1) << (62 - s.digits) < terms) s.digits--;
    if (is_repeatable) s.first_pass = SCATTER_FIND_LARGEST, s.last_pass = SCATTER_ADD_FIXED;
    const int64_t *shape = gradient->shape;
    s.is_in_place = !is_repeatable && gradient->dtype == AVK_FLOAT32 && avk_is_dense(gradient) &&
                    gradient->offset % 16 == 0;
    s.sums = s.is_in_place ? *gradient
                           : avk_cl_carve(call, used, shape[0], shape[1], shape[2],
                                          shape[3] * (is_repeatable ? FIXED_WORDS : 1));
    return s;
}

static inline avk_status avk_cl_clear_sums(const avk_call *call, const avk_cl_program *program,
                                           const avk_cl_scatter *s) {
    if (!avk_present(&s->sums)) return AVK_OK;
    return avk_cl_launch_items(call, program, "clear_sums",
                               avk_ceil_div(avk_element_count(&s->sums), 4), TENSOR(s->sums));
}

static inline avk_status avk_cl_finish_sums(const avk_call *call, const avk_cl_program *program,
                                            const avk_cl_scatter *s) {
    if (!avk_present(&s->sums) || s->is_in_place) return AVK_OK;
    return avk_cl_launch_items(call, program, "round_sums", avk_element_count(&s->gradient),
                               SUMS(*s, s->last_pass), TENSOR(s->gradient));
}

#endif
