// The arithmetic of FIPS 204.

const uint Q = 8380417u, Q_INVERSE = 58728449u, R_SQUARED = 2365951u, ROOT = 1753u, LAYERS = 8u;
// A vector and the challenge come first. A product with the matrix follows from RESULT, a few rows at a time, since
// all of it would not fit in 16 KiB.
const uint RESULT = 8u, BAND = 4u, POLYS = RESULT + BAND;
#include "crypto/ring.glsl"

// The bits that Power2Round leaves to t0 and to t1.
const uint T0_BITS = 13u, T1_BITS = 10u;

uint magnitude(uint a) { return min(a, Q - a); }

// Decompose: the high part, and the low part modulo Q. gamma2 is (Q - 1) / 88 or (Q - 1) / 32.
uvec2 decompose(uint r, uint gamma2) {
    // The product with 2^48 / (2 gamma2), rounded up, is exact for these numerators, and takes a fixed time.
    uint high = high_product(r + gamma2 - 1u, gamma2 == (Q - 1u) / 88u ? 1477838210u : 537395713u) >> 16;
    // A high part that stands for Q - 1 becomes 0, and the low part takes the -1.
    high &= 0u - (2u * gamma2 * high - (Q - 1u) >> 31);
    return uvec2(high, subtract(r, 2u * gamma2 * high));
}
