// Bilinear samples: where they read, and with what shares.
//
// Every corner is an address inside the image. One that does not count has a share of 0, and
// repeats the other one's address, so that it brings in no NaN of its own. Corner k is k / 2 down
// and k % 2 to the right.

typedef struct {
    int2 at;
    float2 shares;
    int2 moves; // whether the share follows the position
} axis;

// At `origin` + `offset`. Each share comes from the offset itself: 1 minus the other would lose a
// small one. A NaN counts as far away.
INLINE axis warped_axis(int origin, float offset, int size, bool clamps) {
    const float bounded = fmin(fmax(offset, -0x1.8p30f), 0x1p30f), whole = floor(bounded);
    const float after = bounded - whole, before = after == 0 ? 1 : whole + 1 - bounded;
    const int at = min(origin + (int)whole, size);
    const int first = clamp(at, 0, size - 1), second = clamp(at + 1, 0, size - 1);
    const bool is_inside = at < size - 1 && at >= (after == 0);
    const bool moves_first = clamps ? is_inside : first == at;
    const bool moves_second = clamps ? is_inside : second == at + 1;
    const axis a = {(int2)(first, clamps && !is_inside ? first : second),
                    (float2)(moves_first ? before : (float)clamps, moves_second ? after : 0),
                    (int2)(moves_first, moves_second)};
    return a;
}

// Pixel `at` of a resize from `from` pixels to `to`, with half-pixel centres. Its position is a
// ratio of integers, which float32 would round by a ten-thousandth of a pixel.
INLINE axis resized_axis(int at, long from, long to) {
    long scaled = max((2 * (long)at + 1) * from - to, 0L);
    const item_offset rest = divmod(&scaled, 2 * to), first = scaled, whole = 2 * to;
    const bool is_one = rest == 0 || first == from - 1;
    const axis a = {(int2)((int)first, (int)first + !is_one),
                    is_one ? (float2)(1, 0) : (float2)(whole - rest, rest) * (1 / (float)whole),
                    (int2)0};
    return a;
}

typedef struct {
    axis down, across;
    int is_visible; // if not, it reads nothing, and its value is `otherwise`
    float otherwise;
} sample;

#define CORNER_Y(s, k) ((k) / 2 ? (s).down.at.y : (s).down.at.x)
#define CORNER_X(s, k) ((k) % 2 ? (s).across.at.y : (s).across.at.x)
#define SHARE_Y(s, k) ((k) / 2 ? (s).down.shares.y : (s).down.shares.x)
#define SHARE_X(s, k) ((k) % 2 ? (s).across.shares.y : (s).across.shares.x)
#define SHARE(s, k) (SHARE_Y(s, k) * SHARE_X(s, k))

// Where pixel (y, x) looks, by channels `first` and `first` + 1 of a flow.
INLINE sample warped_sample(TENSOR(flow), long n, int first, int y, int x, bool clamps) {
#define FLOW_AS(type)                                                                              \
    (float2)(GET_AS(type, flow, n, first, y, x), GET_AS(type, flow, n, first + 1, y, x))
    const float2 motion =
        PARAMETER_TYPE(flow) == AVK_FLOAT32 ? FLOW_AS(AVK_FLOAT32) : FLOW_AS(DTYPE);
    const float right = motion.x, down = motion.y;
    const bool is_nan = isnan(right) || isnan(down);
    sample s = {warped_axis(y, down, flow.shape[2], clamps),
                warped_axis(x, right, flow.shape[3], clamps), !is_nan, is_nan ? NAN : 0};
    s.is_visible &=
        clamps || ((s.down.moves.x || s.down.moves.y) && (s.across.moves.x || s.across.moves.y));
    return s;
}

// Where pixel (y, x) of an image of this size looks in `from`.
INLINE sample resized_sample(layout from, long height, long width, int y, int x) {
    const sample s = {resized_axis(y, from.shape[2], height), resized_axis(x, from.shape[3], width),
                      true, 0};
    return s;
}

INLINE sample exact_sample(int y, int x) {
    const sample s = {
        {(int2)y, (float2)(1, 0), (int2)0}, {(int2)x, (float2)(1, 0), (int2)0}, true, 0};
    return s;
}

INLINE float sample_as(int dtype, TENSOR(image), long n, long c, sample s) {
    float sum = 0;
    FOR_UNROLLED(int k = 0; k < 4; k++)
        sum += SHARE(s, k) * GET_AS(dtype, image, n, c, CORNER_Y(s, k), CORNER_X(s, k));
    return s.is_visible ? sum : s.otherwise;
}

#define SAMPLE(image, n, c, s) sample_as(DTYPE, PASS(image), n, c, s)

// Runs what follows for `layers` items of each pixel, p, of an image.
#define FOR_EACH_PIXEL(p, image, layers)                                                           \
    position p;                                                                                    \
    FOR_EACH_ITEM(item, block_items(image.shape[0] * (layers), image.shape[2], image.shape[3]))    \
        if (find_pixel(item, layers, image.shape[2], image.shape[3], &p))
