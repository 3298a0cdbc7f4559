// Inverse trigonometric, hyperbolic and gamma functions. Vulkan's own have errors of up to 4,096 ulps, or do not exist.
#include "math.glsl"

const float LOG10E = 0.434294481903252, HALF_SQRT_PI = 0.886226925452758;

float tangent(float x) {
    vec2 both = sin_cos(x);
    return both.x / both.y;
}

// C's atan2. The angle is folded to within π/8 of 0, where nine terms of Taylor's series suffice.
float angle_of(float y, float x) {
    if (is_nan(x) || is_nan(y)) return NAN;
    float low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
    // Division is bounded only for divisors up to 2^126.
    float scale = high > 1e30 ? 0.25 : 1.0;
    float t = !is_finite(high) ? float(!is_finite(low)) : high == 0.0 ? 0.0 : (scale * low) / (scale * high);
    bool far = t > 0.41421356;
    if (far) t = (t - 1.0) / (t + 1.0);
    float series = 0.0;
    for (float odd = 17.0; odd > 0.0; odd -= 2.0) series = 1.0 / odd - t * t * series;
    float angle = t * series + (far ? 0.25 * PI : 0.0);
    if (abs(y) > abs(x)) angle = 0.5 * PI - angle;
    return copy_sign(is_negative(x) ? PI - angle : angle, y);
}

// eˣ / 2 for x ≥ 0, which is finite for a little longer than eˣ.
float half_exp(float x) { return x > 80.0 ? exp(x - 1.0) * 1.359140914229523 : 0.5 * exp(x); }

float safe_sinh(float x) {
    float e = expm1(min(abs(x), 20.0));
    return is_nan(x) ? x : copy_sign(abs(x) > 20.0 ? half_exp(abs(x)) : 0.5 * (e + e / (e + 1.0)), x);
}

float safe_cosh(float x) { return is_nan(x) ? x : half_exp(abs(x)) + 0.5 * exp(-abs(x)); }

float safe_asinh(float x) {
    if (!is_finite(x)) return x;
    return copy_sign(abs(x) > 1e4 ? log(abs(x)) + LN2 : log1p(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x))), x);
}

float safe_acosh(float x) {
    if (is_nan(x) || x < 1.0) return NAN;
    return x > 1e4 ? safe_log(x) + LN2 : log1p((x - 1.0) + sqrt((x - 1.0) * (x + 1.0)));
}

float safe_atanh(float x) {
    if (is_nan(x) || abs(x) > 1.0) return NAN;
    return copy_sign(abs(x) == 1.0 ? INFINITY : 0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x);
}

// Exact at powers of 2.
float safe_log2(float x) {
    if (!is_finite(x) || x <= 0.0) return safe_log(x);
    int exponent;
    float mantissa = frexp(x, exponent);
    return mantissa < 0.70710678 ? float(exponent - 1) + LOG2E * safe_log(2.0 * mantissa) : float(exponent) + LOG2E * safe_log(mantissa);
}

// erf(y) below 1.25, by the series without cancellation: 2/√π e^(−y²) Σ 2ⁿ y^(2n+1) / (2n+1)!!.
float erf_by_series(float y) {
    float series = 1.0;
    for (float odd = 33.0; odd > 2.0; odd -= 2.0) series = 1.0 + 2.0 * y * y / odd * series;
    return y * series * exp(-y * y) / HALF_SQRT_PI;
}

// √π e^(y²) erfc(y) from about 1.1, by Laplace's continued fraction.
float scaled_erfc(float y) {
    float fraction = y;
    for (float k = 48.0; k > 0.0; k -= 1.0) fraction = y + 0.5 * k / fraction;
    return 1.0 / fraction;
}

// Newton's method from a closed form that is good to 0.2 %: on erf in the middle, and on log erfc in the tails.
float erfinv(float x) {
    float size = abs(x);
    if (is_nan(x) || size > 1.0) return NAN;
    if (size == 1.0) return copy_sign(INFINITY, x);
    float w = -log((1.0 - size) * (1.0 + size)), b = 2.0 / (PI * 0.147) - 0.5 * w;
    float y = size < 0.2 ? HALF_SQRT_PI * size : sqrt(sqrt(b * b + w / 0.147) - b);
    for (int trip = 0; trip < 2; trip++) {
        if (size < 0.9) {
            y -= (erf_by_series(y) - size) * HALF_SQRT_PI * exp(y * y);
        } else {
            float scaled = scaled_erfc(y);
            y += 0.5 * scaled * (log(scaled / (2.0 * HALF_SQRT_PI * (1.0 - size))) - y * y);
        }
    }
    return copy_sign(y, x);
}

// (sin πx, cos πx), up to a common sign.
vec2 sin_cos_pi(float x) { return sin_cos(PI * (x - roundEven(x))); }

// Stirling's series once the recurrence has raised x to 4, and the reflection formula below 0.
float lgamma(float x) {
    if (!is_finite(x)) return is_nan(x) ? x : INFINITY;
    if (x <= 0.0 && x == floor(x)) return INFINITY;
    if (x == 1.0 || x == 2.0) return 0.0;
    float z = x < 0.0 ? 1.0 - x : x, product = 1.0;
    for (int trip = 0; trip < 4 && z < 4.0; trip++) product *= z++;
    float r = 1.0 / z, series = r * (1.0 / 12.0 + r * r * (-1.0 / 360.0 + r * r * (1.0 / 1260.0 - r * r / 1680.0)));
    float y = (z - 0.5) * log(z) - z + 0.918938533204673 + series - safe_log(product);
    return x < 0.0 ? safe_log(PI / abs(sin_cos_pi(x).x)) - y : y;
}

float digamma(float x) {
    if (!is_finite(x)) return is_negative(x) ? NAN : x;
    if (x <= 0.0 && x == floor(x)) return x < 0.0 ? NAN : copy_sign(INFINITY, is_negative(x) ? 1.0 : -1.0);
    float z = x < 0.0 ? 1.0 - x : x, y = 0.0;
    for (int trip = 0; trip < 6 && z < 6.0; trip++) y -= 1.0 / z++;
    float r = 1.0 / z;
    y += log(z) - 0.5 * r - r * r * (1.0 / 12.0 + r * r * (-1.0 / 120.0 + r * r / 252.0));
    vec2 turned = sin_cos_pi(x);
    return x < 0.0 ? y - PI * turned.y / turned.x : y;
}

// Σ (q + k)^−s for q > 0 and s ≥ 2: ten terms, and the rest by the Euler–Maclaurin formula.
float hurwitz_zeta(float s, float q) {
    float sum = 0.0;
    for (int trip = 0; trip < 10; trip++) sum += exp(-s * safe_log(q++));
    float r = 1.0 / q, rest = 1.0 / 12.0 - (s + 1.0) * (s + 2.0) * r * r * (1.0 / 720.0 - (s + 3.0) * (s + 4.0) * r * r / 30240.0);
    return sum + exp((1.0 - s) * log(q)) * (1.0 / (s - 1.0) + r * (0.5 + s * r * rest));
}

// Derivative `order` of digamma: (−1)^(order+1) order! ζ(order + 1, x).
float polygamma(float order, float x) {
    if (order == 0.0) return digamma(x);
    if (!is_finite(x)) return is_nan(x) || is_negative(x) ? NAN : 0.0;
    float factor = -1.0, s = order + 1.0, fraction = x - floor(x);
    for (float k = 1.0; k <= order; k += 1.0) factor *= -k;
    if (x > 0.0) return factor * hurwitz_zeta(s, x);
    if (fraction == 0.0) return copy_sign(INFINITY, factor);
    // The terms before x + k passes 0 mirror those from 1 − fraction to −x.
    return factor * (hurwitz_zeta(s, fraction) + sign(factor) * (hurwitz_zeta(s, floor(x) + 1.0 - x) - hurwitz_zeta(s, 1.0 - x)));
}

float hard_sigmoid(float x) { return is_nan(x) ? x : clamp(x + 3.0, 0.0, 6.0) / 6.0; }
