// The Snake and its gradients over tiles of a row, with the windows of arithmetic.cl.
//
// A group stages 4 QUADS samples with single loads, which serve any alignment and do the first
// clamp. Each item then makes four pairs from nine staged samples, ITERATIONS times, and leaves
// them in local memory. After a barrier it makes four results from nine pairs. So no sine is
// computed twice within a tile, and the halos leave a tile TILE = 4 (QUADS - 4) results.
//
// A row's tiles start up to three samples before it, where that aligns the results' quads.

#define QUADS (ITERATIONS * GROUP)
#define NEIGHBOURS 2 // quads that a window reaches beyond its own

typedef struct {
    uint n, c, piece;
    long first;
    ends row;
} stretch;

INLINE stretch stretch_of(layout in, layout out, int pieces) {
    stretch s;
    s.n = get_group_id(0);
    s.piece = divmod32(&s.n, pieces);
    s.c = divmod32(&s.n, in.shape[1]);
    s.first = (long)s.piece * TILE - (out.offset / sizeof(T) + PLACE(out, s.n, s.c, 0, 0)) % 4;
    s.row = ends_from(s.first, in.shape[2]);
    return s;
}

// An item's share of the samples from `lead` before the tile on. Outside the row they are its
// ends, or with `zero_padded` 0.
INLINE void load_share(float *share, const __global T *first, int lead, ends row, float bias,
                       bool zero_padded) {
    const int own = (int)get_local_id(0) - lead;
    if (row.start <= -lead && row.end >= 4 * QUADS) {
        FOR_UNROLLED(int k = 0; k < 4 * ITERATIONS; k++)
            share[k] = load(first + own + k * GROUP) + bias;
        return;
    }
    FOR_UNROLLED(int k = 0; k < 4 * ITERATIONS; k++) {
        const int t = own + k * GROUP, at = clamp(t, row.start, row.end - 1);
        share[k] = zero_padded && at != t ? 0 : load(first + at) + bias;
    }
}

INLINE void stage_share(__local float4 *samples, const float *share) {
    FOR_UNROLLED(int k = 0; k < 4 * ITERATIONS; k++)
        ((__local float *)samples)[get_local_id(0) + k * GROUP] = share[k];
}

INLINE void stage_settings(__local float *settings, PARAMETERS, long c) {
    const int item = get_local_id(0);
    if (item < SETTINGS) settings[item] = setting(PASS_PARAMETERS, c, item);
}

INLINE snake staged_snake(const __local float *staged) {
    float settings[SETTINGS];
    FOR_UNROLLED(int k = 0; k < SETTINGS; k++) settings[k] = staged[k];
    return snake_of(settings);
}

INLINE void read_samples(float *window, const __local float4 *samples, int quad) {
    FOR_UNROLLED(int q = 0; q <= NEIGHBOURS; q++) unpack(window + 4 * q, samples[quad + q]);
}

// A quad's eight values go to two arrays, so that neighbouring items touch neighbouring banks.
typedef float4 upsampled[2][QUADS];

INLINE void write_pairs(__local upsampled *pairs, int quad, const float *values) {
    (*pairs)[0][quad] = pack(values);
    (*pairs)[1][quad] = pack(values + 4);
}

INLINE void read_pairs(float *window, __local upsampled *pairs, int quad) {
    FOR_UNROLLED(int q = 0; q < 5; q++) unpack(window + 4 * q, (*pairs)[q % 2][quad + q / 2]);
}

// Whether the pairs or the results of the quad at sample t feel an end of the row.
INLINE bool near_end(int t, ends row) {
    return t < row.start + (DOWN_CENTRE + 1) / 2 || t + 7 > row.end;
}

INLINE void store_near_end(__global T *first, float4 results, int t, ends row) {
    FOR_ROLLED(int at = t; at < min(t + 4, row.end); at++, results = results.yzwx)
        if (at >= row.start) store(first + at, results.x);
}

INLINE float4 collect_quad(const float *filter, const float *values) {
    return (float4)(collect(filter, values), collect(filter, values + 2),
                    collect(filter, values + 4), collect(filter, values + 6));
}

#define FOR_EACH_QUAD(quad, t, end)                                                                \
    FOR_ROLLED(int quad = get_local_id(0), t = 4 * quad; t < (end); quad += GROUP, t = 4 * quad)

TILED void forward(TENSOR(in), PARAMETERS, TENSOR(out), int pieces) {
    __local float4 samples[QUADS + NEIGHBOURS];
    __local upsampled pairs;
    __local float settings[SETTINGS];
    const stretch at = stretch_of(in, out, pieces);
    const int count = min(at.row.end, TILE);
    float share[4 * ITERATIONS];
    load_share(share, AT(in, at.n, at.c, at.first, 0), LEAD, at.row,
               setting(PASS_PARAMETERS, at.c, BIAS), ZERO_PADDED);
    stage_settings(settings, PASS_PARAMETERS, at.c);
    stage_share(samples, share);
    barrier(CLK_LOCAL_MEM_FENCE);

    const snake s = staged_snake(settings);
    FOR_EACH_QUAD(quad, t, count + 4 * NEIGHBOURS) {
        float x[12], values[8];
        read_samples(x, samples, quad);
        FOR_UNROLLED(int p = 0; p < 4; p++) activate_pair(&s, x + p, values + 2 * p);
        write_pairs(&pairs, quad, values);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    __global T *to = AT(out, at.n, at.c, at.first, 0);
    FOR_EACH_QUAD(quad, t, count) {
        float values[20];
        read_pairs(values, &pairs, quad);
        if (near_end(t, at.row)) {
            clamp_window(values + SHIFT, TAPS + 6, t, at.row);
            store_near_end(to, collect_quad(s.down, values + SHIFT), t, at.row);
        } else {
            store_quad(to + t, collect_quad(s.down, values + SHIFT));
        }
    }
}

// A tile sums the terms of TILE pairs from -PULL_BACK on, so the tiles reach three beyond the row.
TILED void backward(TENSOR(grad), TENSOR(in), PARAMETERS, TENSOR(out), TENSOR(sums), int pieces) {
    __local float4 samples[QUADS + NEIGHBOURS], grads[QUADS + NEIGHBOURS];
    __local upsampled pairs;
    __local float settings[SETTINGS];
    __local float2 shares[GROUP];
    const stretch at = stretch_of(in, out, pieces);
    const int count = min(at.row.end, TILE), item = get_local_id(0);
    float share[4 * ITERATIONS], grad_share[4 * ITERATIONS];
    load_share(share, AT(in, at.n, at.c, at.first, 0), PULL_LEAD, at.row,
               setting(PASS_PARAMETERS, at.c, BIAS), ZERO_PADDED);
    load_share(grad_share, AT(grad, at.n, at.c, at.first, 0), GRAD_LEAD, at.row, 0, true);
    stage_settings(settings, PASS_PARAMETERS, at.c);
    stage_share(samples, share);
    stage_share(grads, grad_share);
    barrier(CLK_LOCAL_MEM_FENCE);

    const snake s = staged_snake(settings);
    float2 sum = 0;
    FOR_EACH_QUAD(quad, t, count + 4 * NEIGHBOURS) {
        float x[12], g[12], values[8];
        read_samples(x, samples, quad);
        read_samples(g, grads, quad);
        float2 terms = 0;
        if (near_end(t, at.row)) {
            FOR_UNROLLED(int p = 0; p < 4; p++)
                terms +=
                    pull_pair(&s, x + p, g + p, t + p - PULL_BACK, at.row, true, values + 2 * p);
        } else {
            FOR_UNROLLED(int p = 0; p < 4; p++)
                terms +=
                    pull_pair(&s, x + p, g + p, t + p - PULL_BACK, at.row, false, values + 2 * p);
        }
        if (t < TILE) sum += terms;
        write_pairs(&pairs, quad, values);
    }
    shares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    __global T *to = AT(out, at.n, at.c, at.first, 0);
    FOR_EACH_QUAD(quad, t, PRESENT(out) ? count : 0) {
        float values[20], results[4];
        read_pairs(values, &pairs, quad);
        if (near_end(t, at.row)) {
            FOR_UNROLLED(int k = 0; k < 4; k++)
                results[k] = pull_sample(&s, values + 2 * k, t + k, at.row);
            store_near_end(to, pack(results), t, at.row);
        } else {
            store_quad(to + t, collect_quad(s.up, values));
        }
    }
    if (PRESENT(sums) && item < TILE_SUMS) {
        sum = 0;
        FOR_UNROLLED(int k = 0; k < GROUP; k += TILE_SUMS) sum += shares[k + item];
        *(__global float2 *)AT_AS(float, sums, at.c, at.n, at.piece *TILE_SUMS + item, 0) = sum;
    }
}
