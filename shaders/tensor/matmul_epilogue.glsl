// What follows a product, for four elements of a row, `step` apart: the bias, the function and the residual.
#include "tensor/functions.glsl"

void epilogue(uint i, uint column, const uint step, int count, vec4 sum) {
    vec4 residual = HAS_RESIDUAL ? load4_residual(i, step, count) : vec4(0.0);
    if (HAS_BIAS) sum += load4_bias(column, step, count);
    if (HAS_KEPT) store4_kept(i, step, count, sum);
    UNROLLED(c, 4u) sum[c] = function_value(sum[c], vec2(0.0));
    store4_y(i, step, count, HAS_RESIDUAL ? sum + residual : sum);
}
