// Teams of up to TEAM neighbouring items, which share out one pixel's channels or taps. Where those
// lie side by side, a team's accesses then do too. A launch has TEAM items for each pixel.

INLINE int team_size(void) {
    return min(TEAM, (int)get_local_size(0));
}

INLINE int team_member(void) {
    return get_local_id(0) & (team_size() - 1);
}

// The team's sum, in its first member. The whole group calls it, with `parts` for GROUP items.
INLINE float4 team_sum(__local float4 *parts, float4 own) {
    barrier(CLK_LOCAL_MEM_FENCE);
    parts[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team_member() == 0)
        for (int i = 1; i < team_size(); i++) own += parts[get_local_id(0) + i];
    return own;
}
