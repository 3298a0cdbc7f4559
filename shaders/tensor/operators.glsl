// The operator on floats that OPERATOR names, and its derivatives.
#include "math.glsl"
#include "tensor/cases.glsl"

// C's fmod, exactly: long division of the mantissas, eight bits a step.
float truncated_remainder(float a, float b) {
    uvec2 bits = floatBitsToUint(vec2(a, b)) & 0x7fffffffu;
    if (!is_finite(a) || is_nan(b) || bits.y == 0u) return NAN;
    if (bits.x < bits.y) return a;
    uvec2 exponents = max(bits >> 23, 1u), mantissas = bits - (exponents - 1u << 23);
    uint rest = mantissas.x % mantissas.y;
    for (uint left = exponents.x - exponents.y; left > 0u; left -= min(left, 8u)) rest = (rest << min(left, 8u)) % mantissas.y;
    return copy_sign(ldexp(float(rest) / 8388608.0, int(exponents.y) - 127), a);
}

float value(float a, float b) {
    switch (OPERATOR) {
        CASE(OPERATORS, OPERATOR_ADD) return a + b;
        CASE(OPERATORS, OPERATOR_SUB) return a - b;
        CASE(OPERATORS, OPERATOR_MUL) return a * b;
        CASE(OPERATORS, OPERATOR_DIV) return a / b;
        CASE(OPERATORS, OPERATOR_POW) return safe_pow(a, b);
        CASE(OPERATORS, OPERATOR_MAXIMUM) return max_or_nan(a, b);
        CASE(OPERATORS, OPERATOR_MINIMUM) return min_or_nan(a, b);
        CASE(OPERATORS, OPERATOR_REMAINDER) {
            float rest = truncated_remainder(a, b);
            return rest != 0.0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
        }
    }
    return float(matches(a, b));
}

// With respect to a and to b. Sums and differences need no kernel.
vec2 slopes(float a, float b) {
    switch (OPERATOR) {
        CASE(OPERATORS, OPERATOR_MUL) return vec2(b, a);
        CASE(OPERATORS, OPERATOR_DIV) return vec2(1.0 / b, -(a / b) / b);
        CASE(OPERATORS, OPERATOR_POW)
            return vec2(b == 0.0 ? 0.0 : b * safe_pow(a, b - 1.0), a == 0.0 && b >= 0.0 ? 0.0 : safe_pow(a, b) * safe_log(a));
        CASE(OPERATORS, OPERATOR_REMAINDER) return vec2(1.0, -round((a - value(a, b)) / b));
    }
    return is_nan(a) || is_nan(b) ? vec2(1.0) : a == b ? vec2(0.5) : (a > b) == (OPERATOR == OPERATOR_MAXIMUM) ? vec2(1, 0) : vec2(0, 1);
}
