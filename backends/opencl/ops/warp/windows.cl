// The warp's gradients in planes. A tile's corners are listed once by the pixel that they land on,
// and each channel then costs one atomic a pixel, in place of four.
//
// A group owns BLOCK_H x BLOCK_W pixels, and a window around where their middle looks. An item
// links its pixel's corners into the window's lists, and then adds up the lists of a few of the
// window's pixels, CHUNK channels at a time. Corners that stray outside the window add themselves.

#define WINDOW_H (BLOCK_H + 16)
#define WINDOW_W 64
#define PATCH_W 8 // 32 neighbouring items take a patch of 4 rows, each a sector of memory
#define PITCH (WINDOW_W + PATCH_W)
#define CHUNK 8
#define END (-1)

typedef struct {
    float4 grads[CHUNK / 4][GROUP];
    int2 entries[4 * GROUP]; // the next entry, and the share's bits
    int heads[WINDOW_H * PITCH];
    int2 corner; // the window's
} lists;

// Of two corners at one address, only one has a share.
INLINE bool counts(axis a, int which) {
    return a.at.x != a.at.y || which == (a.shares.x == 0);
}

// Returns a bit for each corner that is in no list.
INLINE uint link_corners(__local lists *l, sample s) {
    uint strays = 0;
    FOR_UNROLLED(int k = 0; k < 4; k++) {
        if (!s.is_visible || !counts(s.down, k / 2) || !counts(s.across, k % 2)) continue;
        const int y = CORNER_Y(s, k) - l->corner.y, x = CORNER_X(s, k) - l->corner.x;
        const int entry = k * GROUP + get_local_id(0);
        if (within(y, WINDOW_H) && within(x, WINDOW_W))
            l->entries[entry] =
                (int2)(atomic_xchg(l->heads + y * PITCH + x, entry), as_int(SHARE(s, k)));
        else
            strays |= 1 << k;
    }
    return strays;
}

INLINE void add_lists(const __local lists *l, TENSOR(sums), long n, int first) {
    const int lane = get_local_id(0) % 32, down = WINDOW_H / 4;
    // Patches go along diagonals, so that each item gets its share of those that are in use.
    FOR_ROLLED(int patch = get_local_id(0) / 32; patch < WINDOW_H * WINDOW_W / 32;
               patch += GROUP / 32) {
        const int y = (patch + patch / down) % down * 4 + lane / PATCH_W;
        const int x = patch / down * PATCH_W + lane % PATCH_W;
        int at = l->heads[y * PITCH + x];
        if (at == END) continue;
        float4 low = 0, high = 0;
        for (int2 entry; at != END; at = entry.x) {
            entry = l->entries[at];
            low += as_float(entry.y) * l->grads[0][(uint)at % GROUP];
            high += as_float(entry.y) * l->grads[1][(uint)at % GROUP];
        }
        float totals[CHUNK];
        unpack(totals, low), unpack(totals + 4, high);
        FOR_UNROLLED(int i = 0; i < CHUNK; i++)
            if (first + i < (int)sums.shape[1])
                add_atomically(AT_AS(float, sums, n, first + i, l->corner.y + y, l->corner.x + x),
                               totals[i]);
    }
}

TILED void windows(TENSOR(grad), TENSOR(in), TENSOR(flow), TENSOR(by_flow), TENSOR(sums),
                   int clamps) {
    __local lists l;
    const int item = get_local_id(0), channels = in.shape[1], height = in.shape[2],
              width = in.shape[3];
    position p;
    const bool exists = find_pixel(get_global_id(0), 1, height, width, &p);
    p.y = min(p.y, height - 1), p.x = min(p.x, width - 1);
    sample s = warped_sample(PASS(flow), p.n, 0, p.y, p.x, clamps);
    s.is_visible &= exists;
    for (int i = item; i < WINDOW_H * PITCH; i += GROUP) l.heads[i] = END;
    if (item == (GROUP + BLOCK_W) / 2)
        l.corner = (int2)((CORNER_X(s, 0) - (WINDOW_W - PATCH_W) / 2) & -PATCH_W,
                          CORNER_Y(s, 0) - WINDOW_H / 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint strays = link_corners(&l, s);

    float dots[4] = {0, 0, 0, 0};
    FOR_ROLLED(int first = 0; first < channels; first += CHUNK) {
        float grads[CHUNK];
        FOR_UNROLLED(int i = 0; i < CHUNK; i++)
            grads[i] = GET(grad, p.n, min(first + i, channels - 1), p.y, p.x);
        if (PRESENT(by_flow)) {
            FOR_UNROLLED(int i = 0; i < CHUNK; i++)
                FOR_UNROLLED(int k = 0; k < 4; k++) {
                    const float corner =
                        GET(in, p.n, min(first + i, channels - 1), CORNER_Y(s, k), CORNER_X(s, k));
                    if (first + i < channels) dots[k] += grads[i] * corner;
                }
        }
        FOR_ROLLED(int k = 0; strays >> k; k++)
            FOR_UNROLLED(int i = 0; i < CHUNK; i++)
                if (strays >> k & 1 && first + i < channels)
                    add_atomically(
                        AT_AS(float, sums, p.n, first + i, CORNER_Y(s, k), CORNER_X(s, k)),
                        grads[i] * SHARE(s, k));
        barrier(CLK_LOCAL_MEM_FENCE);
        l.grads[0][item] = pack(grads), l.grads[1][item] = pack(grads + 4);
        barrier(CLK_LOCAL_MEM_FENCE);
        add_lists(&l, PASS(sums), p.n, first);
    }
    if (exists) store_slopes(PASS(by_flow), p, s, dots);
}
