#include "nn/swiglu.glsl"

void kernel(uint group, uint lane) {
    load_quads(group * WORKGROUP + lane);
    UNROLLED(c, 4u) up[c] *= gate[c] * sigmoid(gate[c]);
    store4_y(at_y, count, up);
}
