// The function that the constant FUNCTION names, and its derivative.
#include "math.glsl"
#include "tensor/cases.glsl"
#include "tensor/special.glsl"

// 0.5 (1 + tanh u) is σ(2u), which cannot overflow. These are the terms of 2u = x (A + B x²).
const float GELU_A = 1.5957691216057308, GELU_B = 0.07135481627260025;
const float GELU_QUICK = 1.702;

float tanh_of_softplus(float x) {
    float e = exp(min(x, 20.0)), n = e * (e + 2.0);
    return x > 20.0 ? 1.0 : n / (n + 2.0);
}

float normal_cdf(float x) {
    float tail = 0.5 * erfc_of_size(x * 0.7071067811865476);
    return x < 0.0 ? tail : 1.0 - tail;
}

float function_value(float x, vec2 settings) {
    switch (FUNCTION) {
        CASE(FUNCTIONS, FUNCTION_NEG) return copy_sign(x, is_negative(x) ? 1.0 : -1.0);
        CASE(FUNCTIONS, FUNCTION_ABS) return abs(x);
        CASE(FUNCTIONS, FUNCTION_SQUARE) return x * x;
        CASE(FUNCTIONS, FUNCTION_SIGN) return is_nan(x) ? 0.0 : sign(x);
        CASE(FUNCTIONS, FUNCTION_SQRT) return safe_sqrt(x);
        CASE(FUNCTIONS, FUNCTION_RSQRT) return safe_rsqrt(x);
        CASE(FUNCTIONS, FUNCTION_RECIPROCAL) return 1.0 / x;
        CASE(FUNCTIONS, FUNCTION_EXP) return is_nan(x) ? x : exp(x);
        CASE(FUNCTIONS, FUNCTION_LOG) return safe_log(x);
        CASE(FUNCTIONS, FUNCTION_LOG1P) return log1p(x);
        CASE(FUNCTIONS, FUNCTION_SIN) return sin_cos(x).x;
        CASE(FUNCTIONS, FUNCTION_COS) return sin_cos(x).y;
        CASE(FUNCTIONS, FUNCTION_TANH) return safe_tanh(x);
        CASE(FUNCTIONS, FUNCTION_ERF) return erf(x);
        CASE(FUNCTIONS, FUNCTION_FLOOR) return floor(x);
        CASE(FUNCTIONS, FUNCTION_CEIL) return ceil(x);
        CASE(FUNCTIONS, FUNCTION_ROUND) return roundEven(x);
        CASE(FUNCTIONS, FUNCTION_CLAMP) return min_or_nan(max_or_nan(x, settings.x), settings.y);
        CASE(FUNCTIONS, FUNCTION_RELU) return max_or_nan(x, 0.0);
        CASE(FUNCTIONS, FUNCTION_GELU) return x * normal_cdf(x);
        CASE(FUNCTIONS, FUNCTION_GELU_TANH) return x * sigmoid(x * (GELU_A + GELU_B * x * x));
        CASE(FUNCTIONS, FUNCTION_SILU) return x * sigmoid(x);
        CASE(FUNCTIONS, FUNCTION_SIGMOID) return is_nan(x) ? x : sigmoid(x);
        CASE(FUNCTIONS, FUNCTION_LEAKY_RELU) return x > 0.0 ? x : settings.x * x;
        CASE(FUNCTIONS, FUNCTION_ELU) return is_nan(x) || x > 0.0 ? x : settings.x * expm1(x);
        CASE(FUNCTIONS, FUNCTION_GELU_QUICK) return x * sigmoid(GELU_QUICK * x);
        CASE(FUNCTIONS, FUNCTION_MISH) return x * tanh_of_softplus(x);
        CASE(FUNCTIONS, FUNCTION_SOFTPLUS) return settings.x * x > settings.y ? x : softplus(settings.x * x) / settings.x;
        CASE(FUNCTIONS, FUNCTION_TAN) return tangent(x);
        CASE(FUNCTIONS, FUNCTION_ASIN) return angle_of(x, safe_sqrt((1.0 - x) * (1.0 + x)));
        CASE(FUNCTIONS, FUNCTION_ACOS) return angle_of(safe_sqrt((1.0 - x) * (1.0 + x)), x);
        CASE(FUNCTIONS, FUNCTION_ATAN) return angle_of(x, 1.0);
        CASE(FUNCTIONS, FUNCTION_SINH) return safe_sinh(x);
        CASE(FUNCTIONS, FUNCTION_COSH) return safe_cosh(x);
        CASE(FUNCTIONS, FUNCTION_ASINH) return safe_asinh(x);
        CASE(FUNCTIONS, FUNCTION_ACOSH) return safe_acosh(x);
        CASE(FUNCTIONS, FUNCTION_ATANH) return safe_atanh(x);
        CASE(FUNCTIONS, FUNCTION_EXPM1) return is_nan(x) ? x : expm1(x);
        CASE(FUNCTIONS, FUNCTION_EXP2) return is_nan(x) ? x : exp2(x);
        CASE(FUNCTIONS, FUNCTION_LOG2) return safe_log2(x);
        CASE(FUNCTIONS, FUNCTION_LOG10) return LOG10E * safe_log(x);
        CASE(FUNCTIONS, FUNCTION_ERFINV) return erfinv(x);
        CASE(FUNCTIONS, FUNCTION_LGAMMA) return lgamma(x);
        CASE(FUNCTIONS, FUNCTION_POLYGAMMA) return polygamma(settings.x, x);
        CASE(FUNCTIONS, FUNCTION_TRUNC) return trunc(x);
        CASE(FUNCTIONS, FUNCTION_HARDSWISH) return x * hard_sigmoid(x);
        CASE(FUNCTIONS, FUNCTION_HARDSIGMOID) return hard_sigmoid(x);
        CASE(FUNCTIONS, FUNCTION_LOG_SIGMOID) return -softplus(-x);
    }
    return x;
}

float function_slope(float x, vec2 settings) {
    switch (FUNCTION) {
        CASE(FUNCTIONS, FUNCTION_IDENTITY) return 1.0;
        CASE(FUNCTIONS, FUNCTION_NEG) return -1.0;
        CASE(FUNCTIONS, FUNCTION_ABS) return is_nan(x) ? 0.0 : sign(x);
        CASE(FUNCTIONS, FUNCTION_SQUARE) return 2.0 * x;
        CASE(FUNCTIONS, FUNCTION_SQRT) return 0.5 * safe_rsqrt(x);
        CASE(FUNCTIONS, FUNCTION_RSQRT) return -0.5 * safe_rsqrt(x) / x;
        CASE(FUNCTIONS, FUNCTION_RECIPROCAL) return -square(1.0 / x);
        CASE(FUNCTIONS, FUNCTION_EXP) return function_value(x, settings);
        CASE(FUNCTIONS, FUNCTION_LOG) return 1.0 / x;
        CASE(FUNCTIONS, FUNCTION_LOG1P) return 1.0 / (1.0 + x);
        CASE(FUNCTIONS, FUNCTION_SIN) return sin_cos(x).y;
        CASE(FUNCTIONS, FUNCTION_COS) return -sin_cos(x).x;
        CASE(FUNCTIONS, FUNCTION_TANH) return 1.0 - square(safe_tanh(x));
        CASE(FUNCTIONS, FUNCTION_ERF) return 1.1283791670955126 * exp(-x * x);
        CASE(FUNCTIONS, FUNCTION_CLAMP) return float(!is_nan(x) && matches(function_value(x, settings), x) && x >= settings.x);
        CASE(FUNCTIONS, FUNCTION_RELU) return is_nan(x) || x > 0.0 ? 1.0 : 0.0;
        CASE(FUNCTIONS, FUNCTION_GELU) return normal_cdf(x) + x * 0.3989422804014327 * exp(-0.5 * x * x);
        CASE(FUNCTIONS, FUNCTION_GELU_TANH) {
            float s = sigmoid(x * (GELU_A + GELU_B * x * x));
            return s + x * s * (1.0 - s) * (GELU_A + 3.0 * GELU_B * min(x * x, 1e4));
        }
        CASE(FUNCTIONS, FUNCTION_SILU) return silu_slope(x);
        CASE(FUNCTIONS, FUNCTION_SIGMOID) return function_value(x, settings) * sigmoid(-x);
        CASE(FUNCTIONS, FUNCTION_LEAKY_RELU) return !is_nan(x) && x > 0.0 ? 1.0 : settings.x;
        CASE(FUNCTIONS, FUNCTION_ELU) return is_nan(x) ? x : x > 0.0 ? 1.0 : settings.x * exp(x);
        CASE(FUNCTIONS, FUNCTION_GELU_QUICK) return silu_slope(GELU_QUICK * x);
        CASE(FUNCTIONS, FUNCTION_MISH) return tanh_of_softplus(x) + x * sigmoid(x) * (1.0 - square(tanh_of_softplus(x)));
        CASE(FUNCTIONS, FUNCTION_SOFTPLUS) return is_nan(x) ? x : settings.x * x > settings.y ? 1.0 : sigmoid(settings.x * x);
        CASE(FUNCTIONS, FUNCTION_TAN) return 1.0 + square(tangent(x));
        CASE(FUNCTIONS, FUNCTION_ASIN) return safe_rsqrt((1.0 - x) * (1.0 + x));
        CASE(FUNCTIONS, FUNCTION_ACOS) return -safe_rsqrt((1.0 - x) * (1.0 + x));
        CASE(FUNCTIONS, FUNCTION_ATAN) return 1.0 / (1.0 + x * x);
        CASE(FUNCTIONS, FUNCTION_SINH) return safe_cosh(x);
        CASE(FUNCTIONS, FUNCTION_COSH) return safe_sinh(x);
        CASE(FUNCTIONS, FUNCTION_ASINH) return safe_rsqrt(x * x + 1.0);
        CASE(FUNCTIONS, FUNCTION_ACOSH) return safe_rsqrt((x - 1.0) * (x + 1.0));
        CASE(FUNCTIONS, FUNCTION_ATANH) return 1.0 / ((1.0 - x) * (1.0 + x));
        CASE(FUNCTIONS, FUNCTION_EXPM1) return is_nan(x) ? x : exp(x);
        CASE(FUNCTIONS, FUNCTION_EXP2) return is_nan(x) ? x : LN2 * exp2(x);
        CASE(FUNCTIONS, FUNCTION_LOG2) return LOG2E / x;
        CASE(FUNCTIONS, FUNCTION_LOG10) return LOG10E / x;
        CASE(FUNCTIONS, FUNCTION_ERFINV) return HALF_SQRT_PI * exp(square(erfinv(x)));
        CASE(FUNCTIONS, FUNCTION_LGAMMA) return digamma(x);
        CASE(FUNCTIONS, FUNCTION_POLYGAMMA) return polygamma(settings.x + 1.0, x);
        CASE(FUNCTIONS, FUNCTION_HARDSWISH) return is_nan(x) ? x : x <= -3.0 ? 0.0 : x < 3.0 ? x / 3.0 + 0.5 : 1.0;
        CASE(FUNCTIONS, FUNCTION_HARDSIGMOID) return !is_nan(x) && abs(x) < 3.0 ? 1.0 / 6.0 : 0.0;
        CASE(FUNCTIONS, FUNCTION_LOG_SIGMOID) return is_nan(x) ? x : sigmoid(-x);
    }
    return 0.0;
}
