// The input is first copied to float32 with four channels side by side, which makes a corner one
// access.

__kernel void pack_channels(IMAGE) {
    FOR_EACH_ITEM(item, element_count(packed) / 4) {
        const position p = position_of(item, packed.shape[1], in.shape[2], in.shape[3]);
        ((__global float4 *)AT_AS(float, packed, 0, 0, 0, 0))[item] =
            load_channels(PASS(in), p.n, 4 * p.c, p.y, p.x);
    }
}

INLINE float4 corner(IMAGE, long n, long layer, int y, int x) {
    const __global float4 *plane = (const __global float4 *)AT_AS(float, packed, n, layer, 0, 0);
    return plane[y * (int)in.shape[3] + x];
}
