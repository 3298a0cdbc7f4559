// A lane takes four channels of PIXELS neighbours in a row. They share the loads for WINDOW neighbouring taps.
// A transposed filter is the reversed one, over a source that is SPREAD out by the stride.
#include "nn/conv_pixels.glsl"

void kernel(uint group, uint lane) {
    uvec2 source = PAIR(args.source), target = PAIR(args.target), taps = PAIR(args.taps), stride = PAIR(args.stride);
    uvec2 strip_and_quad = divide(group * WORKGROUP + lane, divisor(ceil_div(args.channels, 4u)));
    uvec3 at = pixel(strip_and_quad.x, divisor(target.x), divisor(ceil_div(target.y, PIXELS))) * uvec3(1u, 1u, PIXELS);
    if (at.x >= args.batch) return;
    uint channel = 4u * strip_and_quad.y, pace = TRANSPOSED || WINDOW > 1u ? 1u : stride.y;
    int count = int(args.channels - channel);
    uvec2 reach = PAIR(args.dilation), padding = PAIR(args.padding);
    uvec2 corner = TRANSPOSED ? at.yz + padding - (taps - 1u) * reach : at.yz * stride - padding;

    vec4 sums[PIXELS], bias = HAS_BIAS ? load4_bias(channel, count) : vec4(0.0);
    UNROLLED(p, PIXELS) sums[p] = bias;
    for (uint down = 0u; down < taps.x; ++down) for (uint across = 0u; across < taps.y; across += WINDOW) {
        vec4 weights[WINDOW], x[PIXELS + WINDOW - 1u];
        UNROLLED(j, WINDOW) {
            uint tap = down * taps.y + across + j;
            weights[j] = load4_weight((TRANSPOSED ? taps.x * taps.y - 1u - tap : tap) * args.channels + channel, count);
        }
        UNROLLED(j, PIXELS + WINDOW - 1u) {
            uvec2 place = corner + uvec2(down, across) * reach + uvec2(0u, j * pace), from = SPREAD ? place / stride : place;
            bool there = inside(from, source), exact = !SPREAD || from * stride == place;
            x[j] = load4_x(pixel_number(at.x, from, source) * args.channels + channel, there && exact ? count : 0);
        }
        UNROLLED(p, PIXELS) UNROLLED(j, WINDOW) sums[p] += weights[j] * x[p + j];
    }
    uint start = pixel_number(at.x, at.yz, target) * args.channels + channel;
    UNROLLED(p, PIXELS) store4_y(start + p * args.channels, at.z + p < target.y ? count : 0, sums[p]);
}
