// Roots of unity, and forward transforms of up to 8 points in registers. The family `linalg` uses them too.
#include "audio/complex.glsl"

// exp(-2 pi i k / n), with the angle reduced in whole numbers.
vec2 root(uint k, uint n) {
    uint quadrant = (8u * k + n) / (2u * n);
    vec2 turn = sin_cos_in_quadrant(quadrant, float(int(4u * k - quadrant * n)) / float(n) * (PI / 2.0));
    return vec2(turn.y, -turn.x);
}

// Times -i.
vec2 turned(vec2 z) { return vec2(z.y, -z.x); }

void dft2(inout vec2 a, inout vec2 b) {
    vec2 sum = a + b;
    b = a - b;
    a = sum;
}

void dft3(inout vec2 a, inout vec2 b, inout vec2 c) {
    vec2 middle = a - 0.5 * (b + c), side = 0.866025403784439 * turned(b - c);
    a += b + c;
    b = middle + side;
    c = middle - side;
}

void dft4(inout vec2 a, inout vec2 b, inout vec2 c, inout vec2 d) {
    vec2 even = a + c, odd = b + d, gap = a - c, side = turned(b - d);
    a = even + odd;
    b = gap + side;
    c = even - odd;
    d = gap - side;
}

void dft5(inout vec2 a, inout vec2 b, inout vec2 c, inout vec2 d, inout vec2 e) {
    const float COS1 = 0.309016994374947, COS2 = -0.809016994374947, SIN1 = 0.951056516295154, SIN2 = 0.587785252292473;
    dft2(b, e);
    dft2(c, d);
    vec2 middle1 = a + COS1 * b + COS2 * c, side1 = turned(SIN1 * e + SIN2 * d);
    vec2 middle2 = a + COS2 * b + COS1 * c, side2 = turned(SIN2 * e - SIN1 * d);
    a += b + c;
    b = middle1 + side1;
    c = middle2 + side2;
    d = middle2 - side2;
    e = middle1 - side1;
}

void dft8(inout vec2 v[8]) {
    dft4(v[0], v[2], v[4], v[6]);
    dft4(v[1], v[3], v[5], v[7]);
    vec2 one = 0.707106781186548 * (v[3] + turned(v[3])), two = turned(v[5]);
    vec2 three = 0.707106781186548 * (turned(v[7]) - v[7]);
    v = vec2[](v[0] + v[1], v[2] + one, v[4] + two, v[6] + three, v[0] - v[1], v[2] - one, v[4] - two, v[6] - three);
}

void dft(inout vec2 v[8], const uint radix) {
    if (radix == 2u) dft2(v[0], v[1]);
    if (radix == 3u) dft3(v[0], v[1], v[2]);
    if (radix == 4u) dft4(v[0], v[1], v[2], v[3]);
    if (radix == 5u) dft5(v[0], v[1], v[2], v[3], v[4]);
    if (radix == 8u) dft8(v);
}

// Multiplies element t by the t-th power of a root, given that and its square.
void twiddle(inout vec2 v[8], const uint radix, vec4 pair) {
    vec2 w1 = pair.xy, w2 = pair.zw, w3 = times(w1, w2), w4 = times(w2, w2);
    vec2 w[8] = vec2[](w1, w1, w2, w3, w4, times(w2, w3), times(w3, w3), times(w3, w4));
    UNROLLED(t, 8u) if (t > 0u && t < radix) v[t] = times(v[t], w[t]);
}

void twiddle(inout vec2 v[8], const uint radix, vec2 w) { twiddle(v, radix, vec4(w, times(w, w))); }
