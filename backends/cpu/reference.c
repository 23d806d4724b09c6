#include "backends/cpu/reference.h"

typedef struct loop {
    const void *desc;
    int64_t shape[4];
    element_body *body;
} loop;

static void run_range(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const loop *l = argument;
    int64_t at[4], rest = begin;
    for (int d = 3; d >= 0; rest /= l->shape[d--]) at[d] = rest % l->shape[d];
    for (int64_t item = begin; item < end; item++) {
        l->body(l->desc, at[0], at[1], at[2], at[3]);
        for (int d = 3; d >= 0 && ++at[d] == l->shape[d]; d--) at[d] = 0;
    }
}

void avk_for_each(const avk_call *call, const avk_tensor *t, int dims, int64_t cost,
                  element_body *body) {
    if (!avk_present(t)) return;
    loop l = {call->desc, {1, 1, 1, 1}, body};
    for (int d = 0; d < dims; d++) l.shape[d] = t->shape[d];
    avk_parallel_for(call, l.shape[0] * l.shape[1] * l.shape[2] * l.shape[3], cost, run_range, &l);
}
