#include "nn/swiglu.glsl"

void kernel(uint group, uint lane) {
    load_quads(group * WORKGROUP + lane);
    vec4 dy = load4_dy(at_y, count), dgate, dup;
    UNROLLED(c, 4u) {
        dgate[c] = dy[c] * up[c] * silu_slope(gate[c]);
        dup[c] = dy[c] * gate[c] * sigmoid(gate[c]);
    }
    store4_dgate(at_gate, count, dgate);
    if (HAS_DUP) store4_dup(at_y, count, dup);
    else store4_dgate(at_gate + args.width, count, dup);
}
