// What follows a product, for four elements of a row, `step` apart: the bias, the function and the residual.
#include "tensor/functions.glsl"

struct Extras {
    vec4 bias, residual;
};

// A driver moves no load past a store, so these come apart from their use, for the caller to start them early.
Extras load_extras(uint i, uint column, const uint step, int count) {
    return Extras(HAS_BIAS ? load4_bias(column, step, count) : vec4(0.0), HAS_RESIDUAL ? load4_residual(i, step, count) : vec4(0.0));
}

void epilogue(uint i, const uint step, int count, vec4 sum, Extras extras) {
    if (HAS_BIAS) sum += extras.bias;
    if (HAS_PREACTIVATION) store4_preactivation(i, step, count, sum);
    if (FUNCTION != FUNCTION_IDENTITY) UNROLLED(c, 4u) sum[c] = function_value(sum[c], vec2(0.0));
    store4_y(i, step, count, HAS_RESIDUAL ? sum + extras.residual : sum);
}
