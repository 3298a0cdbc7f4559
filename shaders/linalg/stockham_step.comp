// One pass of Stockham's self-sorting FFT, of any radix. A lane sums one output.
#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.rows * args.len) return;
    uint at = i % args.len, span = args.done * args.radix, bin = at % span;
    uint source = i - at + at / span * args.done + bin % args.done, phase = 0u;
    vec2 sum = vec2(0.0);
    for (uint term = 0u; term < args.radix; term++) {
        // The angle is reduced in integers, so quarter turns are exact.
        uint quadrant = (8u * phase + span) / (2u * span);
        vec2 w = sin_cos_in_quadrant(quadrant, 0.5 * PI * float(int(4u * phase - quadrant * span)) / float(span));
        vec2 x = vec2(load_x(2u * source), load_x(2u * source + 1u));
        sum += w.y * x + args.direction * w.x * vec2(-x.y, x.x);
        source += args.len / args.radix;
        phase = (phase + bin) % span;
    }
    store_y(2u * i, sum.x);
    store_y(2u * i + 1u, sum.y);
}
