// sin and cos of pi t, but for a common sign, which their products lose. The polynomials are
// minimax fits on [-1/2, 1/2], to 1.4e-8 and 4.7e-8; native_sin promises no accuracy at all.
INLINE float2 sine_cosine(float t) {
    const float r = t - rint(t), z = r * r;
    return (float2)(r * (3.14159274f +
                         z * (-5.1677103f +
                              z * (2.55007768f + z * (-0.598292291f + z * 0.077659592f)))),
                    0.99999994f + z * (-4.934793f +
                                       z * (4.05841208f + z * (-1.33188057f + z * 0.219697431f))));
}
