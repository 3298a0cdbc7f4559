#include "tensor/strided.glsl"

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    uvec4 mask[QUADS], a[QUADS], b[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        mask[j] = load4_mask(PLACE(quads[j], args.mask_strides));
        a[j] = HAS_A ? load4_a(PLACE(quads[j], args.a_strides)) : uvec4(args.a_scalar);
        b[j] = HAS_B ? load4_b(PLACE(quads[j], args.b_strides)) : uvec4(args.b_scalar);
    }
    UNROLLED(j, QUADS) store4_y(quads[j].index, quads[j].count, mix(b[j], a[j], bvec4(mask[j])));
}
