#include "math.glsl"
#include "image/quads.glsl"

// This lane's settings.
float a, b;
ivec4 region;

uint word_a(uint i) { return load_a(i % args.a_len); }
float float_b(uint i) { return uintBitsToFloat(load_b(i % args.b_len)); }

void read_settings(uint image) {
    uint at = ADJUSTMENT == ADJUSTMENT_NORMALIZE ? plane : image;
    if (HAS_A) a = uintBitsToFloat(word_a(at));
    if (HAS_B) b = float_b(at);
    if (ADJUSTMENT == ADJUSTMENT_POSTERIZE) a = float(1 << clamp(int(word_a(at)), 0, 8));
    if (ADJUSTMENT == ADJUSTMENT_ERASE) UNROLLED(i, 4u) region[i] = int(word_a(4u * image + i));
    // Here `b` has the mean of each plane, and the weights are those of torchvision's grey.
    if (ADJUSTMENT == ADJUSTMENT_CONTRAST && args.channels == 3u) {
        b = 0.2989 * float_b(3u * image) + 0.587 * float_b(3u * image + 1u) + 0.114 * float_b(3u * image + 2u);
    }
}

float within(float x, float low, float high) { return min_or_nan(max_or_nan(x, low), high); }
bool above(float x, float level) { return !is_nan(x) && x > level; }
bool covers(int start, int len, uint i) { return len > 0 && int(i) >= start && i - uint(start) < uint(len); }

float adjusted(float x, float other, float mask, uint at) {
    switch (ADJUSTMENT) {
    case ADJUSTMENT_BINARY: return above(x, a) ? b : 0.0;
    case ADJUSTMENT_BINARY_INVERTED: return above(x, a) ? 0.0 : b;
    case ADJUSTMENT_TRUNCATE: return above(x, a) ? a : x;
    case ADJUSTMENT_TO_ZERO: return above(x, a) ? x : 0.0;
    case ADJUSTMENT_TO_ZERO_INVERTED: return above(x, a) ? 0.0 : x;
    case ADJUSTMENT_ABOVE_LOCAL: return above(x, other - a) ? b : 0.0;
    case ADJUSTMENT_BELOW_LOCAL: return above(x, other - a) ? 0.0 : b;
    case ADJUSTMENT_CLAMP: return within(x, a, b);
    case ADJUSTMENT_INVERT: return 1.0 - x;
    case ADJUSTMENT_BRIGHTNESS: return within(a * x, 0.0, 1.0);
    case ADJUSTMENT_CONTRAST: return within(a * x + (1.0 - a) * b, 0.0, 1.0);
    case ADJUSTMENT_GAMMA: return b == 1.0 ? safe_pow(x, a) : within(b * safe_pow(x, a), 0.0, 1.0);
    case ADJUSTMENT_SOLARIZE: return x >= a ? 1.0 - x : x;
    case ADJUSTMENT_POSTERIZE: return within(floor(x * a), 0.0, a - 1.0) / a;
    case ADJUSTMENT_ERASE:
        return covers(region.x, region.z, at / args.width) && covers(region.y, region.w, at % args.width) ? b : x;
    case ADJUSTMENT_NORMALIZE: return (x - a) / b;
    case ADJUSTMENT_BLEND: return a * x + (1.0 - a) * other;
    case ADJUSTMENT_COMPOSITE: return mask * x + (1.0 - mask) * other;
    case ADJUSTMENT_EMPHASIZE: return x + a * (x - other);
    case ADJUSTMENT_ADD: return x + a * other;
    case ADJUSTMENT_SUBTRACT: return x - other;
    default: return mask < a ? 1.0 : mask < a + b ? 0.0 : x;
    }
}

void kernel(uint group, uint lane) {
    if (!find_quad(group, lane, args.planes)) return;
    uint image = plane / args.channels, i = plane * args.pixels + pixel;
    vec4 x = load4_x(i, count), other = HAS_OTHER ? load4_other(i, count) : vec4(0.0);
    vec4 mask = HAS_MASK ? load4_mask(image % args.masks * args.pixels + pixel, count) : vec4(0.0);
    read_settings(image);
    UNROLLED(c, 4u) x[c] = adjusted(x[c], other[c], mask[c], pixel + c);
    store4_y(i, count, x);
}
