// The activations of gated MLPs, for the products that take them in.
#include "math.glsl"

float gated(float gate, float up) {
    if (GATING == GATING_SILU) return gate * sigmoid(gate) * up;
    // GELU's tanh form is x · σ(2 √(2/π) (x + 0.044715 x³)).
    if (GATING == GATING_GELU_TANH) return gate * sigmoid(1.5957691216 * gate * (1.0 + 0.044715 * gate * gate)) * up;
    float limit = uintBitsToFloat(LIMIT_BITS), clamped = min_or_nan(gate, limit);
    return clamped * sigmoid(1.702 * clamped) * (max_or_nan(min_or_nan(up, limit), -limit) + 1.0);
}
