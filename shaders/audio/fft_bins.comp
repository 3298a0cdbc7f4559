#include "audio/complex.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, bin = i / args.frames % args.bins, row = i / args.frames / args.bins;
    if (row >= args.rows) return;
    uint start = (row * args.frames + i % args.frames) * args.points;
    vec2 y = COMPLEX_AT(load_x, start + (HAS_FACTORS ? (args.points - bin) % args.points : bin));
    if (HAS_FACTORS) y = times(y, COMPLEX_AT(load_factors, bin));
    if (POWERS) store_y(i, size_to_power(y, args.power));
    else UNROLLED(c, 2u) store_y(2u * i + c, y[c]);
}
