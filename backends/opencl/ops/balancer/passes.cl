// The Balancer's gradient, g + |g| (slope (x - mean) + shift), over [outer, rows, channels,
// columns].
//
// `measure` gives each item a slice of a channel, every n-th element, so that together the items
// sweep memory from front to back. `solve` merges a channel's slices into its mean, slope and
// shift. `nudge` sweeps from back to front, which finds the end of x still in the cache.
//
// Moments are those of x less a pivot, the median of the three elements `spots` past the channel's
// first. That lies near the mean, outliers or not, and keeps a constant channel exact.
// They are merged as means and variances, never as sums of squares.
//
// An item moves a `unit` at a time, which general.cl or quads.cl defines.

#define BATCH 8 // units that load together

#define MEDIAN(a, b, c) fmax(fmin(a, b), fmin(fmax(a, b), c))

// Merges moments of weight `share` into the first ones.
#define MERGE(mean, variance, other_mean, other_variance, share)                                   \
    (variance += (share) * ((other_variance) - variance +                                          \
                            (1 - (share)) * ((other_mean) - mean) * ((other_mean) - mean)),        \
     mean += (share) * ((other_mean) - mean))

// A place in a channel, which moves in strides without dividing.
typedef struct {
    long outer, row, column;
} cursor;

INLINE cursor cursor_at(layout x, long flat) {
    cursor at;
    at.column = divmod(&flat, x.shape[3]);
    at.row = divmod(&flat, x.shape[1]);
    at.outer = flat;
    return at;
}

INLINE void advance(cursor *at, cursor step, layout x) {
    at->column += step.column, at->row += step.row, at->outer += step.outer;
    if (at->column >= x.shape[3]) at->column -= x.shape[3], at->row++;
    if (at->row >= x.shape[1]) at->row -= x.shape[1], at->outer++;
}

INLINE float4 merged(float4 a, float4 b) { // each is a mean, a variance and a count
    a.z += b.z;
    if (b.z > 0) MERGE(a.x, a.y, b.x, b.y, b.z / a.z);
    return a;
}

// `moments` is [channels, slices, 4]. `lanes` slices lie side by side in a row.
__kernel void measure(TENSOR(x), TENSOR(moments), long4 spots, long lanes, int across_channels) {
    const long slices = moments.shape[1];
    const cursor step = cursor_at(x, slices);
    FOR_EACH_ITEM(item, x.shape[2] * slices) {
        long rest = item;
        const long lane = divmod(&rest, lanes), c = divmod(&rest, x.shape[2]);
        const long slice = rest * lanes + lane;
        const __global T *first = AT(x, 0, 0, c, 0);
#define SPOT(k) (across_channels ? LOAD(first + spots.k) : (unit)load(first + spots.k))
        const unit pivot = MEDIAN(SPOT(s0), SPOT(s1), SPOT(s2));
        cursor at = cursor_at(x, slice);
        unit mean = 0, variance = 0;
        float count = 0;
        while (at.outer < x.shape[0]) {
            unit values[BATCH], sum = 0, squares = 0;
            int taken = 0;
            FOR_UNROLLED(int k = 0; k < BATCH; k++, advance(&at, step, x)) {
                const bool more = at.outer < x.shape[0];
                values[k] = LOAD(more ? AT(x, at.outer, at.row, c, at.column) : first);
                taken += more;
            }
            FOR_UNROLLED(int k = 0; k < BATCH; k++) {
                values[k] -= pivot;
                if (k < taken) sum += values[k];
            }
            const float each = 1.0f / taken;
            FOR_UNROLLED(int k = 0; k < BATCH; k++)
                if (k < taken) squares += (values[k] - sum * each) * (values[k] - sum * each);
            count += taken;
            const float share = taken / count;
            MERGE(mean, variance, sum * each, squares * each, share);
        }
#define RESULT(c) *(__global float4 *)AT_AS(float, moments, c, slice, 0, 0)
#if UNIT_SIZE == 4
#define PART(k) (float4)(mean.k, variance.k, count, 0)
        if (across_channels) {
            RESULT(4 * c) = PART(x), RESULT(4 * c + 1) = PART(y);
            RESULT(4 * c + 2) = PART(z), RESULT(4 * c + 3) = PART(w);
        } else {
            RESULT(c) = merged(merged(PART(x), PART(y)), merged(PART(z), PART(w)));
        }
#else
        RESULT(c) = (float4)(mean, variance, count, 0);
#endif
    }
}

INLINE float push(float value, float least, float most) {
    return value > most ? 1.0f : value < least ? -1.0f : 0.0f;
}

// Unlike fmax, keeps a NaN.
INLINE float at_least(float value, float least) {
    return value < least ? least : value;
}

// `limits` holds those of mean / std, then those of the RMS. `lines` is [3, channels]: the means,
// the slopes and the shifts. No square of a moment is formed, since that could overflow.
__kernel void solve(TENSOR(x), TENSOR(moments), TENSOR(lines), long4 spots, float4 limits,
                    float grad_scale) {
    __local float4 shares[GROUP];
    const int item = get_local_id(0), items = get_local_size(0);
    FOR_EACH_GROUP(c, moments.shape[0]) {
        float4 own = 0;
        for (long slice = item; slice < moments.shape[1]; slice += items)
            own = merged(own, *(const __global float4 *)AT_AS(float, moments, c, slice, 0, 0));
        shares[item] = own;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = items / 2; step > 0; step /= 2) {
            if (item < step) shares[item] = merged(shares[item], shares[item + step]);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (item == 0) {
            const float least = sqrt((float)AVK_BALANCER_EPSILON);
#define ANY_SPOT(k) load_as(x.dtype, START(x), PLACE(x, 0, 0, c, 0) + spots.k)
            const float pivot = MEDIAN(ANY_SPOT(s0), ANY_SPOT(s1), ANY_SPOT(s2));
            const float mean = pivot + shares[0].x, deviation = sqrt(shares[0].y);
            const float std = at_least(deviation, least), size = hypot(deviation, mean);
            const float mean_push = push(mean / std, limits.x, limits.y);
            const float by_rms = size < least ? 0 : push(size, limits.z, limits.w) / size;
            const float rms = at_least(size, least);
            // The slope times std, and the shift.
            const float tilt =
                by_rms * (std / rms) - (deviation < least ? 0 : mean_push * (mean / std) / std);
            const float shift = mean_push / std + by_rms * (mean / rms);
            const float norm = at_least(hypot(tilt * (deviation / std), shift),
                                        AVK_BALANCER_EPSILON * shares[0].z);
            *AT_AS(float, lines, 0, c, 0, 0) = mean;
            *AT_AS(float, lines, 1, c, 0, 0) = grad_scale * (tilt / norm) / std;
            *AT_AS(float, lines, 2, c, 0, 0) = grad_scale * (shift / norm);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// An item takes a unit in each of NUDGED rows.
__kernel void nudge(TENSOR(x), TENSOR(grad), TENSOR(out), TENSOR(lines), int across_channels) {
    const long rows = x.shape[1], bands = CEIL_DIV(rows, NUDGED);
    const long count = x.shape[0] * bands * x.shape[2] * x.shape[3];
    FOR_EACH_ITEM(item, count) {
        long outer = count - 1 - item;
        const long column = x.shape[3] > 1 ? divmod(&outer, x.shape[3]) : 0;
        const long c = divmod(&outer, x.shape[2]), first = divmod(&outer, bands) * NUDGED;
        const int last = min(rows - first, (long)NUDGED) - 1;
        const long place = PLACE(x, outer, first, c, column);
        unit g[NUDGED], values[NUDGED], line[3];
        FOR_UNROLLED(int i = 0; i < NUDGED; i++)
            g[i] = LOAD(AT(grad, outer, first, c, column) + min(i, last) * grad.stride[1]);
#define LOAD_ROWS(dtype)                                                                           \
    FOR_UNROLLED(int i = 0; i < NUDGED; i++)                                                       \
    values[i] = LOAD_AS(dtype, START(x), place + min(i, last) * x.stride[1])
        if (x.dtype == DTYPE)
            LOAD_ROWS(DTYPE);
        else
            LOAD_ROWS(x.dtype);
        FOR_UNROLLED(int k = 0; k < 3; k++) {
            const __global float *all = AT_AS(float, lines, k, 0, 0, 0);
            line[k] = across_channels ? ((const __global unit *)all)[c] : (unit)all[c];
        }
        FOR_UNROLLED(int i = 0; i < NUDGED; i++)
            if (i <= last)
                STORE(AT(out, outer, first, c, column) + i * out.stride[1],
                      g[i] + fabs(g[i]) * (line[1] * (values[i] - line[0]) + line[2]));
    }
}
