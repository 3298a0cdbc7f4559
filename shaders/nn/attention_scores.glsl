// What all of attention's kernels agree on. Scores are in units of log2, so that an exponential is one instruction.
#include "math.glsl"

// A running maximum starts at INITIAL_MAX, far enough above MASKED that a hidden score's exponential is 0.
const float INITIAL_MAX = -1e30, MASKED = -3e38;

// A query's log-sum-exp, and what rounding has taken from it. With a bias of −10⁹ on every key, that is the whole
// logarithm of the sum.
vec2 split_log_sum_exp(float row_max, float row_sum) {
    precise float logarithm = log2(row_sum), rounded = row_max + logarithm, rest = (row_max - rounded) + logarithm;
    return row_sum == 0.0 ? vec2(0.0) : vec2(rounded, rest);
}

// P = exp(scale · products − L). The forward pass may have rounded its products otherwise, which must not overflow.
vec4 probabilities(vec4 products, float scale, vec4 log_sum_exp, vec4 rest) {
    precise vec4 exponents = products * (scale * LOG2E) - log_sum_exp - rest;
    return exp2(mix(exponents, vec4(0.0), greaterThan(exponents, vec4(0.0))));
}
