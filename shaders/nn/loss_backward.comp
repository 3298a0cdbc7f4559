#include "nn/loss.glsl"

void kernel(uint group, uint lane) {
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    mat3x4 results = transpose(penalties(i, count));
    // A mean of nothing sends back an infinity, which must not meet a dropped element's 0.
    vec4 dy = mix(vec4(0.0), load4_dy(i, count), HAS_MASK ? bvec4(load4_mask(i, count)) : bvec4(true));
    if (HAS_DX) store4_dx(i, count, dy * results[1]);
    if (HAS_DTARGET) store4_dtarget(i, count, dy * results[2]);
}
