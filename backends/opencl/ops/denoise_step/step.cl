// output = scale (latent - (1 - alpha) noise), with scale = 1 / sqrt(alpha + 1e-8), and its
// gradients scale grad and -scale (1 - alpha) grad. Both are one map from two inputs or one to one
// output or two, over [batch, rows, columns].

#define OPERANDS                                                                                   \
    TENSOR(in), TENSOR(noise), TENSOR(out), TENSOR(noise_out), TENSOR(batch_alpha), float scale,   \
        float noise_weight
#define PASS_OPERANDS                                                                              \
    PASS(in), PASS(noise), PASS(out), PASS(noise_out), PASS(batch_alpha), scale, noise_weight

enum { SINGLE, QUAD };

INLINE void put(__global T *to, float4 value, bool quad) {
    if (quad)
        store_quad(to, value);
    else
        store(to, value.x);
}

INLINE void step_at(OPERANDS, long n, long y, long x, bool quad) {
    if (PRESENT(batch_alpha)) {
        const float alpha = GET_ANY(batch_alpha, n, 0, 0, 0);
        scale = 1 / sqrt(alpha + AVK_DENOISE_EPSILON);
        noise_weight = alpha - 1;
    }
    float4 value = quad ? load_quad(AT(in, n, y, x, 0)) : (float4)GET(in, n, y, x, 0);
    if (PRESENT(noise))
        value += noise_weight *
                 (quad ? load_quad(AT(noise, n, y, x, 0)) : (float4)GET(noise, n, y, x, 0));
    value *= scale;
    if (PRESENT(out)) put(AT(out, n, y, x, 0), value, quad);
    if (PRESENT(noise_out)) put(AT(noise_out, n, y, x, 0), value * noise_weight, quad);
}
