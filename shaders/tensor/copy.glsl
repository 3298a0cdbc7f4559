// Copies x to y through `convert`. All loads come before the first store, so that they are in flight together.
#include "tensor/strided.glsl"

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    uvec4 bits[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        bits[j] = load4_x(PLACE(quads[j], args.x_strides));
    }
    UNROLLED(j, QUADS) {
        UNROLLED(c, 4u) bits[j][c] = convert(bits[j][c]);
        store4_y(PLACE(quads[j], args.y_strides), bits[j]);
    }
}
