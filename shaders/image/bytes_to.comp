#include "math.glsl"

void kernel(uint group, uint lane) {
    uint start = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - start);
    uvec4 y = uvec4(0u);
    UNROLLED(c, 4u) if (int(c) < count) {
        uint pixel = (start + c) / args.channels, plane = pixel / args.pixels * args.channels + (start + c) % args.channels;
        float x = load_x(plane * args.pixels + pixel % args.pixels);
        y[c] = is_nan(x) ? 0u : uint(roundEven(255.0 * clamp(x, 0.0, 1.0)));
    }
    store4_y(start, count, y);
}
