// Teams of neighbouring items, which share out one pixel's channels or taps. Where those lie side
// by side, a team's accesses then do too. A launch has `team` items for each pixel, a power of two.

INLINE int team_size(int team) {
    return min(team, (int)get_local_size(0));
}

INLINE int team_member(int team) {
    return get_local_id(0) & (team_size(team) - 1);
}

// The team's sum, in its first member. The whole group calls it, with `parts` for GROUP items.
INLINE float4 team_sum(__local float4 *parts, float4 own, int team) {
    barrier(CLK_LOCAL_MEM_FENCE);
    parts[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team_member(team) == 0)
        for (int i = 1; i < team_size(team); i++) own += parts[get_local_id(0) + i];
    return own;
}
