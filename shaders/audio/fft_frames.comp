#include "audio/complex.glsl"
#include "audio/frames.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, frame = i / args.points, at = i % args.points;
    if (frame >= args.rows * args.frames) return;
    vec2 y = vec2(0.0);
    if (at < args.size) y = sample_at(frame_start(frame), at) * (HAS_FACTORS ? COMPLEX_AT(load_factors, at) : vec2(1.0, 0.0));
    UNROLLED(c, 2u) store_y(2u * i + c, y[c]);
}
