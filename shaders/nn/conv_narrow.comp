// A convolution whose groups have so few channels that a GEMM's tiles would be nearly empty. A lane owns four filters of
// PIXELS neighbouring pixels, and sums them directly.
#include "nn/conv_pixels.glsl"

void kernel(uint group, uint lane) {
    uint all_filters = args.groups * args.filters, own = group * WORKGROUP + lane, first_filter = own % (all_filters / 4u) * 4u;
    uvec3 at = pixel(own / (all_filters / 4u), divisor(args.result[0]), divisor(ceil_div(args.result[1], PIXELS)));
    if (at.x >= args.batch) return;
    at.z *= PIXELS;
    uint patch_size = args.taps[0] * args.taps[1] * args.channels, first_channel = first_filter / args.filters * args.channels;
    vec4 accumulator[PIXELS];
    UNROLLED(p, PIXELS) accumulator[p] = HAS_BIAS ? load4_bias(first_filter, 4) : vec4(0.0);

    uint place = first_filter * patch_size;
    for (uint row = 0u; row < args.taps[0]; ++row) for (uint column = 0u; column < args.taps[1]; ++column) {
        uvec2 corner = at.yz * PAIR(args.stride) + uvec2(row, column) * PAIR(args.dilation) - PAIR(args.padding);
        for (uint channel = first_channel; channel < first_channel + args.channels; channel += 4u, place += 4u) {
            mat4 weights;
            UNROLLED(f, 4u) weights[f] = load4_weight(place + f * patch_size, 4);
            UNROLLED(p, PIXELS) {
                uvec2 source = corner + uvec2(0u, p * args.stride[1]);
                uint start = pixel_number(at.x, source, PAIR(args.image)) * args.groups * args.channels;
                accumulator[p] += load4_x(start + channel, inside(source, PAIR(args.image)) ? 4 : 0) * weights;
            }
        }
    }
    UNROLLED(p, PIXELS) {
        uint start = pixel_number(at.x, at.yz + uvec2(0u, p), PAIR(args.result)) * all_filters;
        store4_y(start + first_filter, at.z + p < args.result[1] ? 4 : 0, accumulator[p]);
    }
}
