#include "math.glsl"
#include "image/quads.glsl"

void kernel(uint group, uint lane) {
    if (!find_quad(group, lane, args.batch)) return;
    vec4 y = vec4(1.0);
    for (uint k = 0u; k < args.channels; ++k) {
        vec4 x = load4_x((plane * args.channels + k) * args.pixels + pixel, count);
        float low = load_bounds(2u * k), high = load_bounds(2u * k + 1u);
        UNROLLED(c, 4u) if (is_nan(x[c]) || x[c] < low || x[c] > high) y[c] = 0.0;
    }
    store4_y(plane * args.pixels + pixel, count, y);
}
