#include "tensor/functions.glsl"
#include "tensor/strided.glsl"

#if T_IS_FLOAT
float result(float x, float dy) {
    vec2 settings = vec2(args.alpha, args.beta);
    return HAS_DY ? dy * function_slope(x, settings) : function_value(x, settings);
}
#else
T result(T x, T dy) {
    T direction = x > T(0) ? T(1) : x == T(0) ? T(0) : T(-1);
    return FUNCTION == FUNCTION_SIGN ? direction
        : x * (FUNCTION == FUNCTION_NEG ? T(-1) : FUNCTION == FUNCTION_ABS ? direction : x);
}
#endif

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    T4 x[QUADS], dy[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        x[j] = load4_x(PLACE(quads[j], args.x_strides));
        dy[j] = HAS_DY ? load4_dy(PLACE(quads[j], args.dy_strides)) : T4(0);
    }
    UNROLLED(j, QUADS) {
        UNROLLED(c, 4u) x[j][c] = result(x[j][c], dy[j][c]);
        store4_y(quads[j].index, quads[j].count, x[j]);
    }
}
