#include "math.glsl"

void kernel(uint group, uint lane) {
    float inverse = 1.0 / load_scale(0u);
    bool finite = true;
    UNROLLED(j, QUADS) {
        uint i = 4u * ((group * QUADS + j) * WORKGROUP + lane);
        vec4 x = load4_x(i, int(args.count - i));
        finite = finite && is_finite(x.x) && is_finite(x.y) && is_finite(x.z) && is_finite(x.w);
        store4_y(i, int(args.count - i), inverse * x);
    }
    if (!finite) atomic_or_overflow(0u, 1u);
}
