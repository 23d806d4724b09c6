// out = activation((in + bias[c]) gain[c] + skip). An item takes an element, in the output's order.

#define PARAMETER(name, c, otherwise) (PRESENT(name) ? GET_ANY(name, c, 0, 0, 0) : (otherwise))

__kernel void general(TENSOR(in), TENSOR(bias), TENSOR(gain), TENSOR(skip), TENSOR(slopes),
                      TENSOR(out), float slope, int is_relu, int channels_last) {
    FOR_EACH_ITEM(item, element_count(out)) {
        long rest = item;
        const long last = channels_last ? divmod(&rest, out.shape[1]) : 0;
        const position p =
            position_of(rest, channels_last ? 1 : out.shape[1], out.shape[2], out.shape[3]);
        const long c = p.c + last;
        float v = (GET(in, p.n, c, p.y, p.x) + PARAMETER(bias, c, 0)) * PARAMETER(gain, c, 1);
        if (PRESENT(skip)) v += GET(skip, p.n, c, p.y, p.x);
        SET(out, p.n, c, p.y, p.x, !(v < 0) ? v : is_relu ? 0 : PARAMETER(slopes, c, slope) * v);
    }
}
