// The loss that PENALTY names, of an element `x` against its target `t`.
#include "math.glsl"

// The loss, then its derivatives with respect to x and to t. `positive` weighs the positive class.
vec3 penalty(float x, float t, float positive) {
    float d = x - t;
    switch (PENALTY) {
        case PENALTY_SQUARED: return vec3(d * d, 2.0 * d, -2.0 * d);
        case PENALTY_SMOOTH_L1: {
            bool near = abs(d) < args.beta;
            float slope = is_nan(d) ? d : near ? d / args.beta : sign(d);
            return vec3(near ? 0.5 * d * slope : abs(d) - 0.5 * args.beta, slope, -slope);
        }
        case PENALTY_BINARY: {
            // PyTorch's floors, which keep a certain mistake finite.
            float yes = max_or_nan(safe_log(x), -100.0), no = max_or_nan(log1p(-x), -100.0);
            return vec3(-t * yes - (1.0 - t) * no, d / max(x * (1.0 - x), 1e-12), no - yes);
        }
        case PENALTY_BINARY_LOGITS: {
            float yes = positive * softplus(-x), no = softplus(x);
            return vec3(t * yes + (1.0 - t) * no, is_nan(x) ? x : (1.0 - t) * sigmoid(x) - positive * t * sigmoid(-x), yes - no);
        }
        case PENALTY_DIVERGENCE: return vec3(!is_nan(t) && t == 0.0 ? 0.0 : t * (safe_log(t) - x), -t, safe_log(t) + 1.0 - x);
    }
    float p = exp(t);
    return vec3(!is_nan(t) && p == 0.0 ? 0.0 : -p * d, -p, p * (1.0 - d));
}

// A column for each of four elements. What the mask drops is 0 even if it is NaN.
mat4x3 penalties(uint i, int count) {
    vec4 x = load4_x(i, count), t = load4_target(i, count), positive = HAS_POSITIVE ? load4_positive(i, count) : vec4(1.0);
    uvec4 kept = HAS_MASK ? load4_mask(i, count) : uvec4(1u);
    mat4x3 results;
    UNROLLED(c, 4u) results[c] = kept[c] != 0u ? penalty(x[c], t[c], positive[c]) : vec3(0.0);
    return results;
}
