// out[c,y,x] = sum over i, j of in[c,y+i,x+j] ver[i,y,x] hor[j,y,x], and its gradients, with one
// item for each element of a result. Every result is a sum of scaled dot products.
//
// With COMPENSATED a sum carries, in .y, the rounding errors of its products and additions.

#pragma OPENCL FP_CONTRACT OFF

INLINE float2 add_product(float2 sum, float2 a, float b) {
    if (!COMPENSATED) return (float2)(mad(a.x, b, sum.x), 0);
    const float product = a.x * b, total = sum.x + product, added = total - sum.x;
    const float lost = (sum.x - (total - added)) + (product - added) + fma(a.x, b, -product);
    return (float2)(total, sum.y + fma(a.y, b, lost));
}

// An infinite sum has NaN for its error.
INLINE float rounded(float2 sum) {
    return isfinite(sum.y) ? sum.x + sum.y : sum.x;
}

// The window's row at `in`, times a pixel's taps.
INLINE float2 row_product(const __global T *in, long in_step, const __global T *taps, long tap_step,
                          int count) {
    float2 sum = 0;
    for (int j = 0; j < count; j++)
        sum = add_product(sum, (float2)(load(in + j * in_step), 0), load(taps + j * tap_step));
    return sum;
}

__kernel void forward(TENSOR(in), TENSOR(ver), TENSOR(hor), TENSOR(out)) {
    FOR_EACH_ITEM(item, element_count(out)) {
        const position p = position_in(out, item);
        float2 sum = 0;
        for (int i = 0; i < ver.shape[1]; i++) {
            const float2 row = row_product(AT(in, p.n, p.c, p.y + i, p.x), in.stride[3],
                                           AT(hor, p.n, 0, p.y, p.x), hor.stride[1], hor.shape[1]);
            sum = add_product(sum, row, GET(ver, p.n, i, p.y, p.x));
        }
        SET(out, p.n, p.c, p.y, p.x, rounded(sum));
    }
}

// The gradient of the vertical taps. That of the horizontal ones is the same with rows and columns
// exchanged, which `turned` asks for.
__kernel void grad_taps(TENSOR(grad), TENSOR(in), TENSOR(others), TENSOR(out), int turned) {
    FOR_EACH_ITEM(item, element_count(out)) {
        const position p = position_in(out, item);
        const int y = p.y + (turned ? 0 : p.c), x = p.x + (turned ? p.c : 0);
        float2 sum = 0;
        for (long c = 0; c < in.shape[1]; c++) {
            const float2 line =
                row_product(AT(in, p.n, c, y, x), turned ? in.stride[2] : in.stride[3],
                            AT(others, p.n, 0, p.y, p.x), others.stride[1], others.shape[1]);
            sum = add_product(sum, line, GET(grad, p.n, c, p.y, p.x));
        }
        SET(out, p.n, p.c, p.y, p.x, rounded(sum));
    }
}

__kernel void grad_input(TENSOR(grad), TENSOR(ver), TENSOR(hor), TENSOR(out)) {
    const int height = grad.shape[2], width = grad.shape[3];
    FOR_EACH_ITEM(item, element_count(out)) {
        const position p = position_in(out, item);
        float2 sum = 0;
        for (int y = max(p.y - (int)ver.shape[1] + 1, 0); y <= min(p.y, height - 1); y++) {
            float2 row = 0;
            for (int x = max(p.x - (int)hor.shape[1] + 1, 0); x <= min(p.x, width - 1); x++) {
                const float2 pull = add_product(0, (float2)(GET(grad, p.n, p.c, y, x), 0),
                                                GET(ver, p.n, p.y - y, y, x));
                row = add_product(row, pull, GET(hor, p.n, p.x - x, y, x));
            }
            sum = add_product(sum, row, 1);
        }
        SET(out, p.n, p.c, p.y, p.x, rounded(sum));
    }
}
