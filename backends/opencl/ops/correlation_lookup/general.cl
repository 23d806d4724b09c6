// The lookup's steps for any device, over windows.cl.

__kernel void multiply(TENSOR(one), LEVEL) {
    FOR_EACH_ITEM(item, element_count(cells)) {
        const position q = position_in(cells, item);
        multiply_cell(PASS(one), PASS_LEVEL, q, window_of(PASS_LEVEL, q).first, q.c);
    }
}

// The dots left and right of column i's samples, in one row of cells.
INLINE float2 pair_at(LEVEL, position q, window w, int i, int row) {
    const int2 left = (int2)(i, row), right = (int2)(i + 1, row);
    return (float2)(holds(level, w.first + left) ? *cell_of(PASS(cells), side, q, left) : 0,
                    holds(level, w.first + right) ? *cell_of(PASS(cells), side, q, right) : 0);
}

// An item takes a column of a window's samples.
__kernel void blend(TENSOR(out), LEVEL, float scale) {
    FOR_EACH_ITEM(item, out.shape[0] * side * out.shape[2] * out.shape[3]) {
        const position q = position_of(item, side, out.shape[2], out.shape[3]);
        const window w = window_of(PASS_LEVEL, q);
        float2 upper = pair_at(PASS_LEVEL, q, w, q.c, 0);
        for (int j = 0; j < side; j++) {
            const float2 lower = pair_at(PASS_LEVEL, q, w, q.c, j + 1),
                         both = w.before.y * upper + w.after.y * lower;
            SET(out, q.n, (depth * side + q.c) * side + j, q.y, q.x,
                w.is_nan ? NAN : scale * (w.before.x * both.x + w.after.x * both.y));
            upper = lower;
        }
    }
}

// Adds a level's part to a float32 total. After the last level, `gradient` is present.
INLINE void add_to_total(TENSOR(totals), TENSOR(gradient), int depth, position q, long c,
                         float part) {
    __global float *total = AT_AS(float, totals, q.n, q.y, q.x, c);
    *total = depth ? *total + part : part;
    SET_ANY(gradient, q.n, c, q.y, q.x, *total);
}

__kernel void slopes(TENSOR(grad), LEVEL, float scale, TENSOR(totals), TENSOR(gradient)) {
    FOR_EACH_ITEM(item, grad.shape[0] * grad.shape[2] * grad.shape[3]) {
        const position q = position_of(item, 1, grad.shape[2], grad.shape[3]);
        const window w = window_of(PASS_LEVEL, q);
        float2 sum = w.is_nan ? NAN : 0;
        for (int i = 0; i < side; i++)
            for (int j = 0; j < side; j++) {
                const float2 upper = pair_at(PASS_LEVEL, q, w, i, j),
                             lower = pair_at(PASS_LEVEL, q, w, i, j + 1);
                sum += GET(grad, q.n, (depth * side + i) * side + j, q.y, q.x) *
                       (float2)(w.before.y * (upper.y - upper.x) + w.after.y * (lower.y - lower.x),
                                w.before.x * (lower.x - upper.x) + w.after.x * (lower.y - upper.y));
            }
        sum *= ldexp(scale, -depth);
        add_to_total(PASS(totals), PASS(gradient), depth, q, 0, sum.x);
        add_to_total(PASS(totals), PASS(gradient), depth, q, 1, sum.y);
    }
}

// A cell's weight is the sum of grad times its shares.
__kernel void weigh(TENSOR(grad), LEVEL, float scale) {
    FOR_EACH_ITEM(item, element_count(cells)) {
        const position q = position_in(cells, item);
        const window w = window_of(PASS_LEVEL, q);
        const int2 cell = (int2)((int)q.c % (side + 1), (int)q.c / (side + 1));
        float sum = 0;
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            const int i = cell.x - k % 2, j = cell.y - k / 2;
            if (within(i, side) && within(j, side))
                sum += GET(grad, q.n, (depth * side + i) * side + j, q.y, q.x) *
                       (k % 2 ? w.after.x : w.before.x) * (k / 2 ? w.after.y : w.before.y);
        }
        *cell_of(PASS(cells), side, q, cell) = scale * sum;
    }
}

// An item takes one channel of a RUN of queries, which share each load and atomic in their box.
__kernel void features(TENSOR(one), LEVEL, SUMS, TENSOR(totals), TENSOR(gradient)) {
    const int runs = CEIL_DIV(one.shape[3], RUN), height = level.shape[2], width = level.shape[3];
    FOR_EACH_ITEM(item, one.shape[0] * one.shape[1] * one.shape[2] * runs) {
        long rest = item;
        const long c = divmod(&rest, one.shape[1]);
        const position run = position_of(rest, 1, one.shape[2], runs);
        position at[RUN];
        int2 firsts[RUN];
        float own[RUN], parts[RUN];
        uint waiting = 0;
        FOR_UNROLLED(int q = 0; q < RUN; q++) {
            at[q] = run, at[q].x = min(run.x * RUN + q, (int)one.shape[3] - 1);
            firsts[q] = window_of(PASS_LEVEL, at[q]).first,
            own[q] = GET(one, run.n, c, run.y, at[q].x), parts[q] = 0;
            waiting |= (uint)(at[q].x == run.x * RUN + q && meets(level, firsts[q], side)) << q;
        }
        while (waiting) {
            int2 leader = 0, low = INT_MAX, high = INT_MIN;
            uint members = 0;
            FOR_UNROLLED(int q = 0; q < RUN; q++) {
                if (!members) leader = firsts[q];
                if (waiting >> q & 1 && is_near(leader, firsts[q]))
                    members |= 1 << q, low = min(low, firsts[q]),
                                       high = max(high, firsts[q] + side);
            }
            waiting &= ~members;
            for (int y = max(low.y, 0); y <= min(high.y, height - 1); y++)
                for (int x = max(low.x, 0); x <= min(high.x, width - 1); x++) {
                    const float other = GET(level, run.n, c, y, x);
                    float term = 0;
                    FOR_UNROLLED(int q = 0; q < RUN; q++) {
                        const int2 cell = (int2)(x, y) - firsts[q];
                        if (!(members >> q & 1 && within(cell.x, side + 1) &&
                              within(cell.y, side + 1)))
                            continue;
                        const float weight = *cell_of(PASS(cells), side, at[q], cell);
                        parts[q] += weight * other, term += weight * own[q];
                    }
                    if (PRESENT(sums)) add_to_sum(PASS_SUMS, run.n, y, x, c, term);
                }
        }
        FOR_UNROLLED(int q = 0; q < RUN; q++)
            if (PRESENT(totals) && at[q].x == run.x * RUN + q)
                add_to_total(PASS(totals), PASS(gradient), depth, at[q], c, parts[q]);
    }
}
