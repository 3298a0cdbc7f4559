// One unit of a recurrent layer. `x` and `m` hold its gates' projections of the input and of the state, in PyTorch's
// order: r, z, n for a GRU and i, f, g, o for an LSTM. A state is (h, c).
#include "math.glsl"

const bool IS_GRU = RECURRENCE == RECURRENCE_GRU, IS_LSTM = RECURRENCE == RECURRENCE_LSTM;
const uint GATES = IS_LSTM ? 4u : IS_GRU ? 3u : 1u;

// `safe_tanh` without `copy_sign`, which lavapipe on LLVM 15 miscompiles in a GRU.
float squash(float x) {
    float e = expm1(-2.0 * min(abs(x), 20.0));
    return is_nan(x) ? x : (x < 0.0 ? e : -e) / (2.0 + e);
}

vec4 opened(vec4 x, vec4 m) {
    vec4 sum = x + m;
    if (IS_LSTM) return vec4(sigmoid(sum.x), sigmoid(sum.y), squash(sum.z), sigmoid(sum.w));
    if (IS_GRU) return vec4(sigmoid(sum.x), sigmoid(sum.y), squash(x.z + sigmoid(sum.x) * m.z), 0.0);
    return vec4(RECURRENCE == RECURRENCE_TANH ? squash(sum.x) : max_or_nan(sum.x, 0.0));
}

vec2 advance(vec4 x, vec4 m, vec2 state) {
    vec4 g = opened(x, m);
    if (!IS_LSTM) return vec2(IS_GRU ? g.z + g.y * (state.x - g.z) : g.x, 0.0);
    float c = g.y * state.y + g.x * g.z;
    return vec2(g.w * squash(c), c);
}

struct Slopes {
    vec4 x, m;
    vec2 state;
};

// The gradients of the arguments of `advance`, from that of its result.
Slopes retreat(vec4 x, vec4 m, vec2 state, vec2 d) {
    vec4 g = opened(x, m), of_sigmoid = g * (1.0 - g), of_tanh = 1.0 - g * g;
    if (IS_LSTM) {
        float squashed = squash(g.y * state.y + g.x * g.z), dc = d.y + d.x * g.w * (1.0 - squashed * squashed);
        vec4 dx = vec4(dc * g.z, dc * state.y, dc * g.x, d.x * squashed) * vec4(of_sigmoid.xy, of_tanh.z, of_sigmoid.w);
        return Slopes(dx, dx, vec2(0.0, dc * g.y));
    }
    if (IS_GRU) {
        float dn = d.x * (1.0 - g.y) * of_tanh.z;
        vec4 dx = vec4(vec2(dn * m.z, d.x * (state.x - g.z)) * of_sigmoid.xy, dn, 0.0);
        return Slopes(dx, vec4(dx.xy, dn * g.x, 0.0), vec2(d.x * g.y, 0.0));
    }
    vec4 dx = vec4(RECURRENCE == RECURRENCE_TANH ? d.x * of_tanh.x : g.x > 0.0 ? d.x : 0.0);
    return Slopes(dx, dx, vec2(0.0));
}
