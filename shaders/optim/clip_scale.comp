#include "math.glsl"

void kernel(uint group, uint lane) {
    // The 1e-6 is PyTorch's.
    float factor = min_or_nan(args.max_norm / (load_norm(0u) + 1e-6), 1.0);
    uint start = 4u * (group * QUADS * WORKGROUP + lane);
    vec4 x[QUADS];
    UNROLLED(j, QUADS) x[j] = load4_x(start + 4u * j * WORKGROUP, int(args.count - start - 4u * j * WORKGROUP));
    UNROLLED(j, QUADS) store4_y(start + 4u * j * WORKGROUP, int(args.count - start - 4u * j * WORKGROUP), factor * x[j]);
}
