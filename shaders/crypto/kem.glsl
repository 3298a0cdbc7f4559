// The arithmetic of FIPS 203.

const uint Q = 3329u, Q_INVERSE = 1806234369u, R_SQUARED = 2988u, ROOT = 17u, LAYERS = 7u;
const uint POLYS = 9u;
#include "crypto/ring.glsl"

// The words of a polynomial at 12 bits a coefficient.
const uint POLY_WORDS = 96u;

// The product with 2^35 / Q, rounded up, is exact for these numerators, and takes a fixed time as a division may not.
uint compress(uint x, uint bits) { return high_product((x << bits) + Q / 2u, 10321340u) >> 3 & (1u << bits) - 1u; }
uint decompress(uint y, uint bits) { return y * Q + (1u << bits - 1u) >> bits; }

// SamplePolyCBD, of one coefficient's 2 eta bits.
uint binomial(uint bits, uint eta) { return subtract(bitCount(bits & (1u << eta) - 1u), bitCount(bits >> eta)); }

// A transform is 128 polynomials of degree one, one to an invocation. Their products are summed unreduced, as the
// coefficients of 1, X and X^2.
uvec3 pair_product(uvec2 a, uint p, uint lane) {
    uvec2 b = uvec2(poly[256u * p + 2u * lane], poly[256u * p + 2u * lane + 1u]);
    return uvec3(a.x * b.x, a.x * b.y + a.y * b.x, a.y * b.y);
}

void set_pair(uint p, uint lane, uvec3 sum) {
    uint zeta = zetas[64u + lane / 2u], gamma = lane % 2u == 0u ? zeta : Q - zeta;
    poly[256u * p + 2u * lane] = montgomery(sum.x + montgomery(sum.z, gamma), lift(1u));
    poly[256u * p + 2u * lane + 1u] = montgomery(sum.y, lift(1u));
}

// From the 24 bits that ByteEncode gives a pair.
uvec2 decode_pair(uint bits) { return uvec2(reduce(bits & 0xfffu), reduce(bits >> 12)); }
