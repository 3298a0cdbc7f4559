#include "tensor/order.glsl"
#include "tensor/strided.glsl"

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    uvec4 a[QUADS], b[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        a[j] = load4_a(PLACE(quads[j], args.a_strides));
        b[j] = HAS_B ? load4_b(PLACE(quads[j], args.b_strides)) : uvec4(args.scalar);
    }
    UNROLLED(j, QUADS) {
        UNROLLED(c, 4u) a[j][c] = uint((outcome(a[j][c], b[j][c], FLOATS, args.sign, args.greatest) & args.accepted) != 0u);
        store4_y(quads[j].index, quads[j].count, a[j]);
    }
}
