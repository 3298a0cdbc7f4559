#include "image/quads.glsl"

void kernel(uint group, uint lane) {
    if (!find_quad(group, lane, args.planes)) return;
    uint start = (plane / args.channels * args.pixels + pixel) * args.channels + plane % args.channels;
    vec4 y = vec4(0.0);
    UNROLLED(c, 4u) if (int(c) < count) y[c] = float(load_x(start + c * args.channels));
    store4_y(plane * args.pixels + pixel, count, y * (1.0 / 255.0));
}
