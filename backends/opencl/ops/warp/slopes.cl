// The flow's gradient follows from dots[k], the sum over channels of grad times corner k.
INLINE void store_slopes(TENSOR(by_flow), position p, sample s, const float *dots) {
    float right = s.otherwise, down = s.otherwise;
    FOR_UNROLLED(int k = 0; k < 4; k++) {
        if (s.is_visible && (k % 2 ? s.across.moves.y : s.across.moves.x))
            right += (k % 2 ? dots[k] : -dots[k]) * SHARE_Y(s, k);
        if (s.is_visible && (k / 2 ? s.down.moves.y : s.down.moves.x))
            down += (k / 2 ? dots[k] : -dots[k]) * SHARE_X(s, k);
    }
    SET_ANY(by_flow, p.n, 0, p.y, p.x, right);
    SET_ANY(by_flow, p.n, 1, p.y, p.x, down);
}
