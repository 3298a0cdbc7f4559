#include "tensor/special.glsl"
#include "tensor/strided.glsl"

#if T_IS_FLOAT

float result(float a, float b) {
    if (COMBINATION == COMBINATION_ATAN2) return angle_of(a, b);
    if (COMBINATION == COMBINATION_LOGADDEXP) {
        float high = max_or_nan(a, b);
        return is_finite(high) ? high + log1p(exp(-abs(a - b))) : high;
    }
    if (!is_finite(a) && !is_nan(a) || !is_finite(b) && !is_nan(b)) return INFINITY;
    if (is_nan(a) || is_nan(b)) return NAN;
    // A power of 2 scales exactly, and keeps the squares in range.
    int exponent;
    frexp(max(abs(a), abs(b)), exponent);
    exponent = clamp(exponent, -120, 120);
    return ldexp(sqrt(square(ldexp(a, -exponent)) + square(ldexp(b, -exponent))), exponent);
}
#define SCALAR uintBitsToFloat(args.scalar)

#else

T result(T a, T b) {
    switch (COMBINATION) {
        case COMBINATION_AND: return a & b;
        case COMBINATION_OR: return a | b;
        case COMBINATION_XOR: return a ^ b;
        // Vulkan leaves a shift past the width undefined.
        case COMBINATION_SHIFT_LEFT: return uint(b) > 31u ? T(0) : a << b;
        case COMBINATION_SHIFT_RIGHT: return uint(b) > 31u ? a >> 31 >> 1 : a >> b;
    }
    // A negative power truncates to 0, except of 1 and −1.
    if (b < T(0) && a != T(1) && a != T(-1)) return T(0);
    T power = T(1);
    for (uint left = uint(b); left != 0u; left >>= 1) {
        if ((left & 1u) != 0u) power *= a;
        a *= a;
    }
    return power;
}
#define SCALAR T(args.scalar)

#endif

void kernel(uint group, uint lane) {
    Quad quad = locate(group, lane, 0u);
    T4 a = load4_a(PLACE(quad, args.a_strides));
    T4 b = HAS_B ? load4_b(PLACE(quad, args.b_strides)) : T4(SCALAR);
    UNROLLED(c, 4u) a[c] = result(a[c], b[c]);
    store4_y(quad.index, quad.count, a);
}
