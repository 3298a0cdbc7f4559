#include "math.glsl"

// The cases of `FadeShape` in src/ops/audio/level.rs.
const uint LINEAR = 0u, EXPONENTIAL = 1u, LOGARITHMIC = 2u, QUARTER_SINE = 3u;
const float LOG10E = 0.434294481903252;

// The level at `part` of the way from silence.
float faded(float part) {
    if (args.curve == LINEAR) return part;
    if (args.curve == EXPONENTIAL) return exp2(part - 1.0) * part;
    if (args.curve == LOGARITHMIC) return min(LOG10E * log1p(10.0 * part), 1.0);
    float sine = sin_cos_in_quadrant(uint(part > 0.5), (part - float(part > 0.5)) * (PI / 2.0)).x;
    return args.curve == QUARTER_SINE ? sine : sine * sine;
}

float fade(uint at) {
    uint rise = args.fades[0], fall = args.fades[1], left = args.samples - 1u - at;
    return (at < rise ? faded(float(at) / float(max(rise - 1u, 1u))) : 1.0)
        * (left < fall && fall > 1u ? faded(float(left) / float(fall - 1u)) : 1.0);
}

float decibels(float x) { return args.scale * LOG10E * safe_log(max_or_nan(x, args.least)) + args.shift; }

float shaped(float x, float other, float a, float b, uint at) {
    switch (SHAPING) {
    case SHAPING_GAIN: return x * exp(a * (0.05 / LOG10E));
    case SHAPING_CLIP: return min_or_nan(max_or_nan(x, a), b);
    case SHAPING_SATURATE: return safe_tanh(a * x);
    case SHAPING_FADE: return x * fade(at);
    case SHAPING_MIX: return a * x + b * other;
    case SHAPING_WET: return (1.0 - a) * x + a * other;
    case SHAPING_PRE_EMPHASIS: return x - a * other;
    // In these two, `b` is the clip's own level.
    case SHAPING_NORMALIZE: return b < 1e-30 ? x : x * (a / (b * args.scale));
    default: return HAS_B ? max_or_nan(decibels(x), decibels(b) - args.range) : decibels(x);
    }
}

void kernel(uint group, uint lane) {
    uint quads = (args.samples + 3u) / 4u, quad = group * WORKGROUP + lane, row = quad / quads, at = quad % quads * 4u;
    if (row >= args.rows) return;
    uint i = row * args.samples + at, clip = row / args.clip_rows;
    int count = int(args.samples - at);
    vec4 x = load4_x(i, count), other = HAS_OTHER ? load4_other(i, count) : vec4(0.0);
    if (SHAPING == SHAPING_PRE_EMPHASIS) other = vec4(at > 0u ? load_x(i - 1u) : 0.0, x.xyz);
    float a = HAS_A ? load_a(clip % args.a_len) : 0.0, b = HAS_B ? load_b(clip % args.b_len) : 0.0;
    UNROLLED(c, 4u) x[c] = shaped(x[c], other[c], a, b, at + c);
    store4_y(i, count, x);
}
