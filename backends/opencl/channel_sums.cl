// The last sum of the gradients of a channel's parameters. `sums` is [channel, batch item, piece,
// 2 or 4]. A team of items, up to a whole group, adds up one channel's parts.

INLINE int team_for(layout sums) {
    int team = get_local_size(0);
    while (team / 2 >= sums.shape[1] * sums.shape[2]) team /= 2;
    return team;
}

// The whole group calls it, with `shares` for GROUP items. It is true in the item that gets
// `total`. An item's share is a compensated sum, since it can be long.
INLINE bool sum_channel(__local float4 *shares, TENSOR(sums), long c, int team, float4 *total) {
    const int item = get_local_id(0), member = item & (team - 1);
    const long parts = c < sums.shape[0] ? sums.shape[1] * sums.shape[2] : 0;
    const __global float *from = AT_AS(float, sums, c, 0, 0, 0);
    float4 sum = 0, lost = 0;
    for (long k = member; k < parts; k += team) {
        const float4 part = sums.shape[3] == 4 ? ((const __global float4 *)from)[k]
                                               : (float4)(((const __global float2 *)from)[k], 0, 0);
        const float4 term = part - lost, next = sum + term;
        lost = (next - sum) - term, sum = next;
    }
    shares[item] = sum;
    for (int step = team / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < step) shares[item] += shares[item + step];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    *total = shares[item];
    return member == 0 && parts > 0;
}
