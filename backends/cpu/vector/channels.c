/* Where the channels are last, a vector of pixels is turned a cell at a time (see cells.h): lines,
 * and then quads. The last cell overlaps the one before, so none is ragged. */
#include "backends/cpu/vector/images.h"

/* How many channels to take together when `left` remain. */
static int depth_of(const channel_rows *r, int64_t left) {
    if (r->stride != 1 || LANES == 1) return 1;
    const bool has_quads = r->count >= QUAD && r->first.type == AVK_FLOAT32;
    if (r->count >= LINE && (left > QUAD || !has_quads)) return LINE;
    return has_quads ? QUAD : 1;
}

INLINE void read_cells(vec *to, int64_t step, int depth, row first, int64_t apart) {
    _Alignas(vec) float cells[LANES * LINE];
    UNROLLED(lane, LANES) {
        const row pixel = advanced(first, lane * apart);
        if (depth == QUAD)
            memcpy(cells + lane * QUAD, pixel.data, sizeof(quad));
        else
            UNROLLED(v, LINE / LANES) store(cells + lane * LINE + v * LANES, get(pixel, v * LANES));
    }
    vec channels[LINE];
    from_cells(channels, depth, cells);
    UNROLLED(c, depth) to[c * step] = channels[c];
}

INLINE void write_cells(row first, int64_t apart, int depth, const vec *from, int64_t step) {
    if (depth != QUAD && depth != LINE) __builtin_unreachable();
    _Alignas(vec) float cells[LANES * LINE];
    vec channels[LINE];
    UNROLLED(c, depth) channels[c] = from[c * step];
    to_cells(cells, depth, channels);
    UNROLLED(lane, LANES) {
        const row pixel = advanced(first, lane * apart);
        if (depth == QUAD)
            memcpy(pixel.data, cells + lane * QUAD, sizeof(quad));
        else
            UNROLLED(v, LINE / LANES) put(pixel, v * LANES, load(cells + lane * LINE + v * LANES));
    }
}

/* A vector of pixels that lies within the row. */
static void read_pixels(vec *to, int64_t step, const channel_rows *r, int64_t x) {
    for (int64_t done = 0; done < r->count;) {
        const int depth = depth_of(r, r->count - done);
        const int64_t c = avk_min(done, r->count - depth);
        const row first = advanced(row_at(r, c), x * r->apart);
        if (depth == 1)
            to[c * step] = get_apart(first, r->apart, LANES);
        else if (depth == QUAD)
            read_cells(to + c * step, step, QUAD, (row){first.data, AVK_FLOAT32}, r->apart);
        else if (first.type == AVK_FLOAT32)
            read_cells(to + c * step, step, LINE, (row){first.data, AVK_FLOAT32}, r->apart);
        else
            read_cells(to + c * step, step, LINE, first, r->apart);
        done += depth;
    }
}

/* One that hangs over an end of the row is read from further in, and shifted. */
static void read_edge(vec *to, int64_t step, const channel_rows *r, int64_t x) {
    const int64_t inside = avk_max(avk_min(x, r->width - LANES), 0);
    const bool is_outside = x >= r->width || x <= -LANES;
    if (!is_outside && r->width >= LANES) read_pixels(to, step, r, inside);
    for (int64_t c = 0; c < r->count; c++, to += step) {
        if (!is_outside && r->width < LANES) *to = get_apart(row_at(r, c), r->apart, r->width);
        *to = is_outside ? splat(0) : get_padded((row){(char *)to, AVK_FLOAT32}, x - inside, LANES);
    }
}

void read_channels(vec *to, steps by, int64_t vectors, const channel_rows *r, int64_t x) {
    if (r->apart == 1) {
        for (int64_t c = 0; c < r->count; c++)
            read_row(to + c * by.channel, by.along, vectors, row_at(r, c), x, r->width);
        return;
    }
    for (int64_t v = 0; v < vectors; v++, x += LANES, to += by.along)
        if (x >= 0 && x + LANES <= r->width)
            read_pixels(to, by.channel, r, x);
        else
            read_edge(to, by.channel, r, x);
}

static void write_pixels(const channel_rows *r, int64_t x, const vec *from, int64_t step) {
    for (int64_t done = 0; done < r->count;) {
        const int depth = depth_of(r, r->count - done);
        const int64_t c = avk_min(done, r->count - depth);
        const row first = advanced(row_at(r, c), x * r->apart);
        const vec *channels = from + c * step;
        if (depth == 1)
            put_apart(first, r->apart, LANES, *channels);
        else if (depth == QUAD)
            write_cells((row){first.data, AVK_FLOAT32}, r->apart, QUAD, channels, step);
        else if (first.type != AVK_FLOAT32)
            write_cells((row){first.data, first.type}, r->apart, LINE, channels, step);
        else if (first.streams && (r->apart | r->count) % LINE == 0)
            write_cells((row){first.data, AVK_FLOAT32, true}, r->apart, LINE, channels, step);
        else
            write_cells((row){first.data, AVK_FLOAT32}, r->apart, LINE, channels, step);
        done += depth;
    }
}

enum { MOST_JOINED = 128 };

/* Pixels that follow each other without gaps, but straddle cache lines, are joined and then
 * streamed. */
static void stream_pixels(const channel_rows *r, int64_t x, const vec *from, int64_t step) {
    vec joined[MOST_JOINED];
    channel_rows staged = *r;
    staged.first = (row){(char *)joined, AVK_FLOAT32};
    write_pixels(&staged, 0, from, step);
    const row to = advanced(r->first, x * r->apart);
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): `joined` was written through `staged`
    for (int64_t v = 0; v < r->count; v++) put(to, v * LANES, joined[v]);
}

void write_channels(const channel_rows *r, int64_t x, int64_t columns, const vec *from, steps by) {
    if (r->apart == 1) {
        for (int64_t c = 0; c < r->count; c++)
            write_row(advanced(row_at(r, c), x), columns, from + c * by.channel, by.along);
        return;
    }
    const bool joins = r->first.streams && r->stride == 1 && r->apart == r->count &&
                       r->count % LINE != 0 && r->count <= MOST_JOINED;
    for (; columns >= LANES; columns -= LANES, x += LANES, from += by.along)
        (joins ? stream_pixels : write_pixels)(r, x, from, by.channel);
    for (int64_t c = 0; columns > 0 && c < r->count; c++)
        put_apart(advanced(row_at(r, c), x * r->apart), r->apart, columns, from[c * by.channel]);
}
