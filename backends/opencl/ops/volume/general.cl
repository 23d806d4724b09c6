// costvol and correlation, with one item for each element of a result:
//     out[(dy+r)(2r+1) + dx+r, y, x] = mean over c of compare(one[c,y,x], two[c,y+dy,x+dx])
// The offsets are multiples of `dilation`, and `two` is 0 outside the image. L1 selects the
// absolute difference in place of the product.

INLINE float slope_by_one(float one, float two) {
    return !L1 ? two : one - two >= 0 ? 1 : -1;
}

INLINE float slope_by_two(float one, float two) {
    return !L1 ? one : -slope_by_one(one, two);
}

__kernel void forward(TENSOR(one), TENSOR(two), TENSOR(out), int radius, int dilation) {
    const int side = 2 * radius + 1;
    FOR_EACH_ITEM(item, element_count(out)) {
        const position p = position_in(out, item);
        const int y = p.y + ((int)p.c / side - radius) * dilation,
                  x = p.x + ((int)p.c % side - radius) * dilation;
        const bool inside = within(y, one.shape[2]) && within(x, one.shape[3]);
        float sum = 0;
        for (long c = 0; c < one.shape[1]; c++) {
            const float a = GET(one, p.n, c, p.y, p.x), b = inside ? GET(two, p.n, c, y, x) : 0;
            sum += L1 ? fabs(a - b) : a * b;
        }
        SET(out, p.n, p.c, p.y, p.x, sum / one.shape[1]);
    }
}

// Both gradients are gathered, a row of offsets at a time.
__kernel void backward(TENSOR(grad), TENSOR(one), TENSOR(two), TENSOR(grad_one), TENSOR(grad_two),
                       int radius, int dilation) {
    const int reach = radius * dilation, height = one.shape[2], width = one.shape[3];
    FOR_EACH_ITEM(item, element_count(one)) {
        const position p = position_in(one, item);
        const float own_one = GET(one, p.n, p.c, p.y, p.x), own_two = GET(two, p.n, p.c, p.y, p.x);
        float2 sums = 0;
        for (int dy = -reach, plane = 0; dy <= reach; dy += dilation) {
            float2 row = 0;
            for (int dx = -reach; dx <= reach; dx += dilation, plane++) {
                if (PRESENT(grad_one)) {
                    const bool inside = within(p.y + dy, height) && within(p.x + dx, width);
                    const float other = inside ? GET(two, p.n, p.c, p.y + dy, p.x + dx) : 0;
                    row.x += GET(grad, p.n, plane, p.y, p.x) * slope_by_one(own_one, other);
                }
                if (PRESENT(grad_two) && within(p.y - dy, height) && within(p.x - dx, width))
                    row.y += GET(grad, p.n, plane, p.y - dy, p.x - dx) *
                             slope_by_two(GET(one, p.n, p.c, p.y - dy, p.x - dx), own_two);
            }
            sums += row;
        }
        if (PRESENT(grad_one)) SET(grad_one, p.n, p.c, p.y, p.x, sums.x / one.shape[1]);
        if (PRESENT(grad_two)) SET(grad_two, p.n, p.c, p.y, p.x, sums.y / one.shape[1]);
    }
}
