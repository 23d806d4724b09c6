// The squared distance is the least, over pixels, of (1 - mask)(H^2 + W^2) + dy^2 + dx^2. That is a
// minimum along columns and then one along rows, each the lower envelope of a line's parabolas,
// which one item builds in linear time. A NaN spreads along its line, and so over its image.
//
// Tensors are [N, length, lines]; the second pass gets them transposed. `envelope` is
// [3, N, length, lines]: each parabola's centre, its height, and where it becomes the lowest.

typedef struct {
    int centre, from;
    float height;
} parabola;

INLINE parabola parabola_at(TENSOR(envelope), long n, int k, long line) {
    const parabola p = {*AT_AS(int, envelope, 0, n, k, line), *AT_AS(int, envelope, 2, n, k, line),
                        *AT_AS(float, envelope, 1, n, k, line)};
    return p;
}

// The first place from which `next` is lower than `top`. It is found from top's centre, so that its
// error does not grow with the coordinates.
INLINE long crossing(parabola top, parabola next) {
    const float gap = next.centre - top.centre;
    return top.centre + (long)ceil(((next.height - top.height) / gap + gap) / 2);
}

// The first pass, with a `cap`, reads the mask. The second takes the root.
__kernel void lower_envelope(TENSOR(in), TENSOR(envelope), TENSOR(out), float cap) {
    const int length = in.shape[1];
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[2]) {
        long n = item;
        const long line = divmod(&n, in.shape[2]);
        parabola top = {0, 0, 0};
        int last = -1;
        bool spoiled = false;
        for (int i = 0; i < length && !spoiled; i++) {
            const float value = GET_ANY(in, n, i, line, 0);
            spoiled = isnan(value);
            parabola next = {i, 0, cap > 0 ? (1 - clamp(value, 0.0f, 1.0f)) * cap : value};
            while (last >= 0 && !spoiled) {
                next.from = clamp(crossing(top, next), 0L, (long)length);
                if (next.from > top.from) break;
                if (--last >= 0) top = parabola_at(PASS(envelope), n, last, line);
            }
            if (next.from == length) continue;
            top = next;
            last++;
            *AT_AS(int, envelope, 0, n, last, line) = top.centre;
            *AT_AS(float, envelope, 1, n, last, line) = top.height;
            *AT_AS(int, envelope, 2, n, last, line) = top.from;
        }
        for (int i = length - 1; i >= 0; i--) {
            while (top.from > i) top = parabola_at(PASS(envelope), n, --last, line);
            const float gap = i - top.centre, square = spoiled ? NAN : top.height + gap * gap;
            SET_ANY(out, n, i, line, 0, cap > 0 ? square : sqrt(square));
        }
    }
}
