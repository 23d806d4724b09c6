// sine_cosine(PHASE_UNIT x) is sin x and cos x, but for a common sign, which their products lose.
//
// native_sin promises no accuracy at all. On NVIDIA's devices it is the instruction that the CUDA
// kernels use. Other devices get minimax fits on half a turn, to 1.4e-8 and 4.7e-8.
#ifdef __NV_CL_C_VERSION
#define PHASE_UNIT 1

INLINE float2 sine_cosine(float t) {
    return (float2)(native_sin(t), native_cos(t));
}
#else
#define PHASE_UNIT M_1_PI_F

INLINE float2 sine_cosine(float t) {
    const float r = t - rint(t), z = r * r;
    return (float2)(r * (3.14159274f +
                         z * (-5.1677103f +
                              z * (2.55007768f + z * (-0.598292291f + z * 0.077659592f)))),
                    0.99999994f + z * (-4.934793f +
                                       z * (4.05841208f + z * (-1.33188057f + z * 0.219697431f))));
}
#endif
