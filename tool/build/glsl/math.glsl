// Functions that give IEEE answers where Vulkan leaves the built-in ones loose or undefined.
// A driver may assume that there are no NaNs or infinities, so tests for them look at bits.

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)
const float LOWEST = -3.402823466e38, PI = 3.14159265358979, LOG2E = 1.44269504088896, LN2 = 0.693147180559945;

bool is_nan(float x) { return floatBitsToUint(x) << 1 > 0xff000000u; }
bool is_finite(float x) { return floatBitsToUint(x) << 1 < 0xff000000u; }
bool is_negative(float x) { return floatBitsToInt(x) < 0; }
float copy_sign(float size, float from) {
    return uintBitsToFloat(floatBitsToUint(size) & 0x7fffffffu | floatBitsToUint(from) & 0x80000000u);
}

float square(float x) { return x * x; }
float sum4(vec4 v) { return (v.x + v.y) + (v.z + v.w); }
float max4(vec4 v) { return max(max(v.x, v.y), max(v.z, v.w)); }

// Which of four elements lie among the first `count`.
bvec4 first(int count) { return lessThan(ivec4(0, 1, 2, 3), ivec4(count)); }

// Equal, or both NaN.
bool matches(float a, float b) { return is_nan(a) || is_nan(b) ? is_nan(a) == is_nan(b) : a == b; }
float max_or_nan(float a, float b) { return is_nan(a) || is_nan(b) ? NAN : max(a, b); }
float min_or_nan(float a, float b) { return is_nan(a) || is_nan(b) ? NAN : min(a, b); }

float safe_sqrt(float x) { return x < 0.0 ? NAN : sqrt(x); }
float safe_rsqrt(float x) { return x < 0.0 ? NAN : x == 0.0 ? copy_sign(INFINITY, x) : inversesqrt(x); }

// Near 1 the built-in log has only an absolute error bound, so this takes the series of 2 atanh(x / (2 + x)).
float log1p_near_zero(float x) {
    float s = x / (2.0 + x), z = s * s;
    return 2.0 * s * (1.0 + z * (1.0 / 3.0 + z * (1.0 / 5.0 + z * (1.0 / 7.0 + z * (1.0 / 9.0)))));
}

float safe_log(float x) {
    if (is_nan(x) || x < 0.0) return NAN;
    if (x == 0.0) return -INFINITY;
    return !is_finite(x) ? x : abs(x - 1.0) < 0.3 ? log1p_near_zero(x - 1.0) : log(x);
}

float log1p(float x) { return !is_nan(x) && abs(x) < 0.3 ? log1p_near_zero(x) : safe_log(1.0 + x); }

float expm1(float x) {
    float series = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0)));
    return abs(x) < 0.35 ? x + x * x * (0.5 + x * (1.0 / 6.0 + x * series)) : exp(x) - 1.0;
}

// Division is bounded only for divisors up to 2^126, hence the limit on the exponent.
float sigmoid(float x) { return x < -87.0 ? 0.0 : 1.0 / (1.0 + exp(-x)); }

float silu_slope(float x) { return sigmoid(x) * (1.0 + x * (1.0 - sigmoid(x))); }
float softplus(float x) { return max_or_nan(x, 0.0) + log1p(exp(-abs(x))); }

float safe_tanh(float x) {
    float e = expm1(-2.0 * min(abs(x), 20.0));
    return is_nan(x) ? x : copy_sign(e / (2.0 + e), x);
}

// erfc(|x|), to 1.5e-7 (Abramowitz and Stegun, 7.1.26).
float erfc_of_size(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * min(abs(x), 100.0));
    return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-x * x);
}

float erf(float x) {
    float z = x * x;
    float series = 1.0 + z * (-1.0 / 3.0 + z * (1.0 / 10.0 + z * (-1.0 / 42.0 + z * (1.0 / 216.0 - z / 1320.0))));
    return is_nan(x) ? x : abs(x) < 0.5 ? 1.12837916709551 * x * series : copy_sign(1.0 - erfc_of_size(x), x);
}

float safe_pow(float base, float power) {
    if (power == 0.0 && !is_nan(power) || base == 1.0 && !is_nan(base)) return 1.0;
    if (is_nan(base) || is_nan(power)) return NAN;
    if (power == 1.0) return base;
    if (power == 2.0) return base * base;
    bool whole = floor(power) == power, odd = whole && abs(power) < 16777216.0 && (int(power) & 1) == 1;
    if (base < 0.0 && is_finite(base) && !whole) return NAN;
    float size = base == -1.0 ? 1.0 : exp(power * safe_log(abs(base)));
    // Not `copy_sign`: with AVX-512, lavapipe on LLVM 15 drops its mask here when all lanes share the base.
    return odd && is_negative(base) ? -size : size;
}

// (sin, cos) of `quadrant` right angles and `r`, which is within ±π/4.
vec2 sin_cos_in_quadrant(uint quadrant, float r) {
    float z = r * r;
    float s = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z / 362880.0)));
    float c = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z / 40320.0)));
    vec2 turned = (quadrant & 1u) == 0u ? vec2(s, c) : vec2(c, -s);
    return (quadrant & 2u) == 0u ? turned : -turned;
}

// The bits of 1 / 2π, after one word of zeros.
const uint INVERSE_TAU[8] =
    uint[](0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);

// (sin x, cos x) for any x. The angle is reduced in fixed point (Payne and Hanek), since the built-in functions
// are bounded only on [-π, π], and there only to 2^-11.
vec2 sin_cos(float x) {
    if (!is_finite(x)) return vec2(NAN);
    uint quadrant = 0u;
    float r = abs(x);
    if (r > PI / 4.0) {
        uint bits = floatBitsToUint(r), mantissa = bits & 0x7fffffu | 0x800000u;
        uint skip = (bits >> 23) - 118u, word = skip / 32u, shift = skip % 32u;
        uvec3 high = uvec3(INVERSE_TAU[word], INVERSE_TAU[word + 1u], INVERSE_TAU[word + 2u]);
        uvec3 window = high << shift | (uvec3(high.yz, INVERSE_TAU[word + 3u]) >> 1) >> (31u - shift);
        uvec3 upper, lower;
        umulExtended(uvec3(mantissa), window, upper, lower);
        uint carry, fine = uaddCarry(lower.y, upper.z, carry), turns = lower.x + upper.y + carry;
        quadrant = (turns + 0x20000000u) >> 30;
        r = (float(int(turns - (quadrant << 30))) + float(fine) / 4294967296.0) * (2.0 * PI / 4294967296.0);
    }
    vec2 turned = sin_cos_in_quadrant(quadrant, r);
    return vec2(is_negative(x) ? -turned.x : turned.x, turned.y);
}
