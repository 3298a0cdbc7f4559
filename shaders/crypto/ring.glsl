// Polynomials of 256 coefficients modulo Q in shared memory, for a workgroup of 128: a butterfly to an invocation.
//
// The includer defines Q, Q_INVERSE (modulo 2^32), R_SQUARED (2^64 modulo Q), ROOT (of unity), LAYERS (of the
// transform) and POLYS. Values lie in [0, Q). No branch, address or division here depends on one.

shared uint poly[POLYS * 256u];
// Powers of ROOT in bit-reversed order, times 2^32.
shared uint zetas[1u << LAYERS];

// A loop that shares out the coefficients of `count` polynomials.
#define COEFFICIENTS(n, count) [[dont_unroll]] for (uint n = lane; n < 256u * (count); n += WORKGROUP)
// The same for the words that they fill at `bits` each.
#define WORDS(w, count, bits) [[dont_unroll]] for (uint w = lane; w < 8u * (count) * (bits); w += WORKGROUP)

// From [0, 2Q).
uint reduce(uint a) { return min(a, a - Q); }
uint add(uint a, uint b) { return reduce(a + b); }
uint subtract(uint a, uint b) { return reduce(a + Q - b); }

uint high_product(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}

// Montgomery's a * b / 2^32. `a` may be any word.
uint montgomery(uint a, uint b) { return subtract(high_product(a, b), high_product(a * b * Q_INVERSE, Q)); }
// a * 2^32, which cancels that division.
uint lift(uint a) { return montgomery(a, R_SQUARED); }

void make_zetas(uint lane) {
    for (uint i = lane; i < 1u << LAYERS; i += WORKGROUP) {
        uint zeta = lift(1u), power = lift(ROOT);
        UNROLLED(bit, LAYERS) {
            zeta = (i >> LAYERS - 1u - bit & 1u) == 1u ? montgomery(zeta, power) : zeta;
            power = montgomery(power, power);
        }
        zetas[i] = zeta;
    }
}

// Transforms `count` polynomials from `first`. Both directions start and end with a barrier.
void ntt(uint lane, uint first, uint count) {
    ROLLED(layer, LAYERS) {
        barrier();
        uint len = 128u >> layer, block = lane >> 7u - layer, zeta = zetas[(1u << layer) + block];
        for (uint j = 256u * first + lane + block * len; j < 256u * (first + count); j += 256u) {
            uint a = poly[j], b = montgomery(poly[j + len], zeta);
            poly[j] = add(a, b);
            poly[j + len] = subtract(a, b);
        }
    }
    barrier();
}

void inverse_ntt(uint lane, uint first, uint count) {
    const uint SCALE = (1u << 32u - LAYERS) % Q;
    ROLLED(done, LAYERS) {
        barrier();
        uint layer = LAYERS - 1u - done, len = 128u >> layer, block = lane >> 7u - layer;
        uint zeta = zetas[(2u << layer) - 1u - block];
        if (layer == 0u) zeta = montgomery(zeta, SCALE);
        for (uint j = 256u * first + lane + block * len; j < 256u * (first + count); j += 256u) {
            uint a = poly[j], b = poly[j + len];
            poly[j] = layer == 0u ? montgomery(a + b, SCALE) : add(a, b);
            poly[j + len] = montgomery(b + Q - a, zeta);
        }
    }
    barrier();
}

// Word `w` of the polynomials from `first`, packed as the low `bits` of each coefficient.
uint packed_word(uint first, uint w, uint bits) {
    uint n = 32u * w / bits, skipped = 32u * w - n * bits, at = 256u * first + n;
    uint mask = (1u << bits) - 1u, word = (poly[at] & mask) >> skipped;
    for (uint filled = bits - skipped; filled < 32u; filled += bits) word |= (poly[++at] & mask) << filled;
    return word;
}

uint straddling(uint low, uint high, uint shift, uint bits) {
    return (low >> shift | high << 1 << 31u - shift) & (1u << bits) - 1u;
}

// Field `n` of `bits` each, in the words that `load` gives from `start` on.
#define FIELD(load, start, n, bits) straddling( \
    load((start) + (n) * (bits) / 32u), load((start) + (((n) + 1u) * (bits) - 1u) / 32u), (n) * (bits) % 32u, bits)
