// The gradients of reductions, and the last pass of a softmax that was made by them.
#include "math.glsl"
const bool DENSE = false;
#include "tensor/strided.glsl"

float result(float x, float other, float centre, float scale) {
    bool zero = matches(x, 0.0);
    switch (SPREADING) {
        case SPREADING_DEVIATION: return scale * (x - centre);
        case SPREADING_EXP: return is_nan(x - centre) ? NAN : scale * exp(x - centre);
        case SPREADING_POWER:
            if (zero || matches(centre, 0.0) || args.power == 0.0) return 0.0;
            return scale * copy_sign(safe_pow(abs(x) / centre, args.power - 1.0), x);
        case SPREADING_SIZE_MATCHES: return !zero && matches(abs(x), centre) ? scale * copy_sign(1.0, x) : 0.0;
        // The centre counts the zeros, and the scale holds the product of the rest.
        case SPREADING_PRODUCT: return centre != float(zero) ? 0.0 : zero ? scale : scale / x;
        case SPREADING_SOFTMAX: return is_finite(centre) ? exp(x - centre) / scale : NAN;
        case SPREADING_LOG_SOFTMAX: {
            // Adding the logarithm to a large centre first would lose it.
            precise float y = (x - centre) - safe_log(scale);
            return is_finite(centre) ? y : NAN;
        }
        case SPREADING_SOFTMAX_SLOPE: return other * (x - centre);
    }
    return x - exp(other) * centre;
}

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    vec4 x[QUADS], other[QUADS], centres[QUADS], scales[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        x[j] = load4_x(quads[j].index, quads[j].count);
        other[j] = HAS_OTHER ? load4_other(quads[j].index, quads[j].count) : vec4(0.0);
        centres[j] = HAS_CENTRES ? load4_centres(PLACE(quads[j], args.strides)) : vec4(0.0);
        scales[j] = HAS_SCALES ? load4_scales(PLACE(quads[j], args.strides)) : vec4(1.0);
    }
    UNROLLED(j, QUADS) {
        UNROLLED(c, 4u) x[j][c] = result(x[j][c], other[j][c], centres[j][c], scales[j][c]);
        store4_y(quads[j].index, quads[j].count, x[j]);
    }
}
