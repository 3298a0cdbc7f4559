// ML-DSA.KeyGen_internal of FIPS 204, from s1 and s2 on. One workgroup a key.
#include "crypto/dsa_matrix.glsl"

void kernel(uint item, uint lane) {
    uint k = args.k, l = args.l, bits = args.eta_bits;
    uint s1 = item * args.key_stride, s2 = s1 + 8u * l * bits, t0 = s2 + 8u * k * bits;
    make_zetas(lane);
    COEFFICIENTS(n, l) poly[n] = subtract(args.eta, FIELD(load_vectors, s1, n, bits));
    ntt(lane, 0u, l);
    for (uint first = 0u; first < k; first += BAND) {
        uint rows = min(BAND, k - first);
        multiply_band(lane, item * k * l * 256u, first, rows);
        // Power2Round rounds t + 2^12 - 1 down. What that drops is 2^13 - 1 less the field of t0.
        COEFFICIENTS(n, rows) {
            uint s = subtract(args.eta, FIELD(load_vectors, s2, 256u * first + n, bits));
            poly[256u * RESULT + n] = add(poly[256u * RESULT + n], s) + (1u << T0_BITS - 1u) - 1u;
        }
        barrier();
        WORDS(w, rows, T0_BITS) store_vectors(t0 + 8u * first * T0_BITS + w, ~packed_word(RESULT, w, T0_BITS));
        barrier();
        COEFFICIENTS(n, rows) poly[256u * RESULT + n] >>= T0_BITS;
        barrier();
        WORDS(w, rows, T1_BITS) {
            uint to = item * args.public_stride + 4u * (8u * first * T1_BITS + w);
            store4_t1(to, 4, unpack_b8(packed_word(RESULT, w, T1_BITS)));
        }
        barrier();
    }
}
