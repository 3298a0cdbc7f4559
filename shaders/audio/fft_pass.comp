// A lane makes one output, as a polynomial in its root of unity, so that any radix serves.
#include "audio/complex.glsl"

// exp(-2 pi i k / n), with the angle reduced in whole numbers.
vec2 root(uint k, uint n) {
    uint quadrant = (8u * k + n) / (2u * n);
    vec2 turn = sin_cos_in_quadrant(quadrant, float(int(4u * k - quadrant * n)) / float(n) * (PI / 2.0));
    return vec2(turn.y, -turn.x);
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, at = i % args.points, span = args.done * args.radix;
    if (i / args.points >= args.count) return;
    uint source = at / span * args.done + at % args.done, stride = args.points / args.radix;
    vec2 w = root(at % span, span), y = vec2(0.0);
    for (uint t = args.radix; t-- > 0u;) {
        uint from = source + t * stride;
        vec2 x = COMPLEX_AT(load_x, i - at + from);
        y = times(y, w) + (HAS_FACTORS ? times(x, COMPLEX_AT(load_factors, from)) : x);
    }
    UNROLLED(c, 2u) store_y(2u * i + c, y[c]);
}
