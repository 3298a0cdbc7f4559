// A lane finds one point's taps, and sums them for CHANNELS channels. Each step is that of the tracked form in warp.rs.
#include "math.glsl"

const uint TAPS = FILTER == GRIDFILTER_NEAREST ? 1u : FILTER == GRIDFILTER_LINEAR ? 2u : 4u;

// Along one axis. A pixel outside the image has the offset of one inside, so that no load needs a branch.
struct Taps {
    uvec4 offsets;
    vec4 weights;
    bvec4 inside;
};

float confined(float place, float size) {
    if (EDGE == GRIDEDGE_ZEROS || is_nan(place)) return place;
    float low = args.align_corners != 0u ? 0.0 : -0.5, span = args.align_corners != 0u ? size - 1.0 : size;
    if (EDGE == GRIDEDGE_REFLECTION && span > 0.0) {
        if (!is_finite(place)) return NAN;
        float phase = fma(-2.0 * span, floor((place - low) / (2.0 * span)), place - low);
        place = min(phase, 2.0 * span - phase) + low;
    }
    return clamp(place, 0.0, size - 1.0);
}

float near_weight(float d) { return (d * (args.sharpness + 2.0) - (args.sharpness + 3.0)) * (d * d) + 1.0; }

Taps find_taps(float coordinate, uint pixels, uint stride) {
    float size = float(pixels);
    precise float place = coordinate * ((size - float(args.align_corners)) * 0.5) + (size - 1.0) * 0.5;
    if (TAPS < 4u) place = confined(place, size);
    float t = place - floor(place), rest = 1.0 - t, far = t * rest * args.sharpness;
    float start = TAPS == 1u ? roundEven(place) : floor(place) - float(TAPS == 4u);
    Taps taps = Taps(uvec4(0u), vec4(1.0), bvec4(false));
    if (TAPS == 2u) taps.weights.xy = vec2(rest, t);
    if (TAPS == 4u) taps.weights = vec4(far * rest, near_weight(t), near_weight(rest), far * t);
    if (!is_finite(place)) return Taps(uvec4(0u), vec4(NAN), bvec4(false));
    UNROLLED(k, TAPS) {
        float pixel = TAPS == 4u ? confined(start + float(k), size) : start + float(k);
        taps.inside[k] = pixel >= 0.0 && pixel < size;
        taps.offsets[k] = uint(clamp(pixel, 0.0, size - 1.0)) * stride;
    }
    return taps;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, point = i % args.points, runs = ceil_div(args.shape[1], CHANNELS);
    uint start = i / args.points % runs * CHANNELS, item = i / args.points / runs;
    if (item >= args.shape[0]) return;
    uint at = (item * args.points + point) * (VOLUME ? 3u : 2u);
    Taps across = find_taps(load_grid(at), args.shape[4], args.strides[4]);
    Taps down = find_taps(load_grid(at + 1u), args.shape[3], args.strides[3]);
    Taps deep = Taps(uvec4(0u), vec4(1.0), bvec4(true));
    if (VOLUME) deep = find_taps(load_grid(at + 2u), args.shape[2], args.strides[2]);

    float sums[CHANNELS];
    UNROLLED(c, CHANNELS) sums[c] = 0.0;
    UNROLLED(d, VOLUME ? TAPS : 1u) UNROLLED(r, TAPS) UNROLLED(k, TAPS) {
        uint offset = item * args.strides[0] + deep.offsets[d] + down.offsets[r] + across.offsets[k];
        float weight = deep.weights[d] * down.weights[r] * across.weights[k];
        bool inside = deep.inside[d] && down.inside[r] && across.inside[k];
        UNROLLED(c, CHANNELS) {
            float value = load_x(offset + min(start + c, args.shape[1] - 1u) * args.strides[1]);
            sums[c] += (inside ? value : 0.0) * weight;
        }
    }
    UNROLLED(c, CHANNELS) if (start + c < args.shape[1]) store_y((item * args.shape[1] + start + c) * args.points + point, sums[c]);
}
