// output = scale (latent - (1 - alpha) noise), with scale = 1 / sqrt(alpha + 1e-8), and its
// gradients scale grad and -scale (1 - alpha) grad. Both are one map from two inputs or one to one
// output or two, over [batch, rows, columns].

#define OPERANDS                                                                                   \
    TENSOR(in), TENSOR(noise), TENSOR(out), TENSOR(noise_out), TENSOR(batch_alpha), float scale,   \
        float noise_weight
#define PASS_OPERANDS                                                                              \
    PASS(in), PASS(noise), PASS(out), PASS(noise_out), PASS(batch_alpha), scale, noise_weight

// The scale, and the noise's weight.
INLINE float2 factors_of(OPERANDS, long n) {
    if (!PRESENT(batch_alpha)) return (float2)(scale, noise_weight);
    const float alpha = GET_ANY(batch_alpha, n, 0, 0, 0);
    return (float2)(1 / sqrt(alpha + AVK_DENOISE_EPSILON), alpha - 1);
}

INLINE void step_at(OPERANDS, long n, long y, long x) {
    const float2 by = factors_of(PASS_OPERANDS, n);
    float value = GET(in, n, y, x, 0);
    if (PRESENT(noise)) value += by.y * GET(noise, n, y, x, 0);
    value *= by.x;
    if (PRESENT(out)) SET(out, n, y, x, 0, value);
    if (PRESENT(noise_out)) SET(noise_out, n, y, x, 0, value * by.y);
}
