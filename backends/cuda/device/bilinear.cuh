// Bilinear samples: where they read, and with what shares.
//
// Every corner is an address inside the image. One that does not count has a share of 0, and
// repeats the other one's address, so that it brings in no NaN of its own.
#pragma once

#include "backends/cuda/device/images.cuh"

namespace avk {

constexpr int SAMPLE_CORNERS = 4; // corner k is k / 2 down and k % 2 to the right

template <typename Real>
struct Axis {
    int at[2];
    Real shares[2];
    bool moves[2]; // whether the share follows the position
};

// At `origin` + `offset`. Each share comes from the offset itself: 1 minus the other would lose a
// small one. A NaN counts as far away.
template <typename Real>
__device__ __forceinline__ Axis<Real> warped_axis(int origin, Real offset, int size, bool clamps) {
    const Real bounded = fmin(fmax(offset, Real(-AVK_MAX_SIDE - 256)), Real(AVK_MAX_SIDE));
    const Real whole = floor(bounded), after = bounded - whole;
    const Real before = after == 0 ? 1 : whole + 1 - bounded;
    const int at = min(origin + int(whole), size);
    const int first = min(max(at, 0), size - 1), second = min(max(at + 1, 0), size - 1);
    if (clamps) {
        const bool moves = at < size - 1 && at >= (after == 0);
        return {{first, moves ? second : first},
                {moves ? before : 1, moves ? after : 0},
                {moves, moves}};
    }
    const bool has_first = first == at, has_second = second == at + 1;
    return {
        {first, second}, {has_first ? before : 0, has_second ? after : 0}, {has_first, has_second}};
}

template <typename Real, typename Index>
__device__ __forceinline__ Axis<Real> axis_between(Index first, Index rest, Index whole,
                                                   Real per_whole, int from) {
    const bool is_one = rest == 0 || first == Index(from - 1);
    return {{int(first), int(first) + !is_one},
            {is_one ? 1 : Real(whole - rest) * per_whole, is_one ? 0 : Real(rest) * per_whole}};
}

// Pixel `at` of a resize from `from` pixels to `to`, with half-pixel centres. Its position is a
// ratio of integers, which float32 would round by a ten-thousandth of a pixel.
template <typename Real>
__device__ __forceinline__ Axis<Real> resized_axis(int at, int from, int to) {
    const int64_t scaled = max((2 * int64_t(at) + 1) * from - to, int64_t(0)),
                  whole = 2 * int64_t(to);
    return axis_between(scaled / whole, scaled % whole, whole, 1 / Real(whole), from);
}

// The same for sizes that fit.
struct Resize {
    int from = 1, to = 1;
    FastDivmod whole{2};
    float per_whole = 0.5f;

    Resize() = default;
    Resize(int64_t from, int64_t to)
        : from(int(from)), to(int(to)), whole(2 * to), per_whole(0.5f / float(to)) {}
    static bool fits(int64_t from, int64_t to) { return 2 * from * to <= INT32_MAX; }

    __device__ Axis<float> axis(int at) const {
        unsigned first = max((2 * at + 1) * from - to, 0);
        const unsigned rest = whole.divmod(first);
        return axis_between(first, rest, whole.value, per_whole, from);
    }
};

template <typename Real>
struct Sample {
    Axis<Real> down, across;
    bool is_visible = true; // if not, it reads nothing, and its value is `otherwise`
    Real otherwise = 0;

    __device__ int y(int k) const { return down.at[k / 2]; }
    __device__ int x(int k) const { return across.at[k % 2]; }
    __device__ Real share(int k) const { return down.shares[k / 2] * across.shares[k % 2]; }

    template <typename Corner>
    __device__ Real value(const Corner &corner) const {
        Real sum = 0;
#pragma unroll
        for (int k = 0; k < SAMPLE_CORNERS; k++) sum = fma(share(k), Real(corner(k)), sum);
        return is_visible ? sum : otherwise;
    }
    __device__ Real of(const AnyView<Real> &image, int64_t n, int64_t c) const {
        return value([&](int k) { return image(n, c, y(k), x(k)); });
    }
};

template <typename Real>
__device__ __forceinline__ Sample<Real> warped_sample(int y, int x, Real right, Real down,
                                                      int height, int width, bool clamps) {
    Sample<Real> s{warped_axis(y, down, height, clamps), warped_axis(x, right, width, clamps)};
    const bool is_nan = isnan(right) || isnan(down);
    s.is_visible = !is_nan && (clamps || ((s.down.moves[0] || s.down.moves[1]) &&
                                          (s.across.moves[0] || s.across.moves[1])));
    s.otherwise = is_nan ? Real(NAN) : 0;
    return s;
}

// A sample's corners in each plane of some Images.
struct Footprint {
    unsigned offsets[SAMPLE_CORNERS];

    template <typename T>
    __device__ Footprint(const Images<T> &images, const Sample<float> &sample) {
#pragma unroll
        for (int k = 0; k < SAMPLE_CORNERS; k++)
            offsets[k] = images.offset(sample.y(k), sample.x(k));
    }

    // N neighbouring channels of each corner.
    template <int N, typename T>
    __device__ void load(Pack<T, N> (&corners)[SAMPLE_CORNERS], const T *plane) const {
#pragma unroll
        for (int k = 0; k < SAMPLE_CORNERS; k++)
            corners[k] = load_pack<N>(advance(plane, offsets[k]));
    }
};

} // namespace avk
