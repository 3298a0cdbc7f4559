#include "tensor/strided.glsl"

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    vec4 a[QUADS], b[QUADS], w[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        a[j] = load4_a(PLACE(quads[j], args.a_strides));
        b[j] = HAS_B ? load4_b(PLACE(quads[j], args.b_strides)) : vec4(0.0);
        w[j] = HAS_W ? load4_w(PLACE(quads[j], args.w_strides)) : vec4(args.weight);
    }
    UNROLLED(j, QUADS) {
        // It starts from the nearer end, so that weights of 0 and 1 are exact.
        bvec4 far = greaterThanEqual(abs(w[j]), vec4(0.5));
        precise vec4 y = mix(a[j], b[j], far) + (w[j] - vec4(far)) * (b[j] - a[j]);
        store4_y(quads[j].index, quads[j].count, y);
    }
}
