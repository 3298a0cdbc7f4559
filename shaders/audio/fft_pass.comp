// A lane makes one output, as a polynomial in its root of unity, so that any radix serves.
#include "audio/butterflies.glsl"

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
