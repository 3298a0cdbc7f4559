// A lane sums four channels of one tap over a strip. A strip's taps run together, and share its pixels in the cache.
#include "nn/conv_pixels.glsl"

void kernel(uint group, uint lane) {
    uvec2 image = PAIR(args.image), result = PAIR(args.result), taps = PAIR(args.taps);
    uvec2 sum_and_quad = divide(group * WORKGROUP + lane, divisor(ceil_div(args.channels, 4u)));
    uvec3 strip_and_tap = pixel(sum_and_quad.x, divisor(taps.x), divisor(taps.y));
    uint pixels = args.batch * result.x * result.y, begin = strip_and_tap.x * args.strip, channel = 4u * sum_and_quad.y;
    if (begin >= pixels) return;
    uint end = min(begin + args.strip, pixels);
    int count = int(args.channels - channel);
    uvec2 offset = strip_and_tap.yz * PAIR(args.dilation) - PAIR(args.padding);
    Divisor rows = divisor(result.x), columns = divisor(result.y);

    vec4 sum = vec4(0.0);
    for (uint start = begin; start < end; start += 4u) UNROLLED(j, 4u) {
        uvec3 at = pixel(start + j, rows, columns);
        uvec2 from = at.yz * PAIR(args.stride) + offset;
        int live = start + j < end && inside(from, image) ? count : 0;
        vec4 x = load4_x(pixel_number(at.x, from, image) * args.channels + channel, live);
        sum += x * load4_dy((start + j) * args.channels + channel, live);
    }
    store4_sums(sum_and_quad.x * args.channels + channel, count, sum);
}
