// The first half of an attempt of ML-DSA.Sign_internal: w = A y, and the input of the challenge's hash.
// One workgroup an attempt.
#include "crypto/dsa_matrix.glsl"

void kernel(uint attempt, uint lane) {
    uint k = args.k, l = args.l, item = load_pending(attempt / args.attempts);
    if (!check_index(item, args.items)) return;
    uint to = attempt * (16u + 8u * k * args.w1_bits), gamma1 = 1u << args.z_bits - 1u;
    if (lane < 16u) store_commitments(to + lane, pack_b8(load4_mu(item * args.mu_stride + 4u * lane, 4)));
    make_zetas(lane);
    COEFFICIENTS(n, l) poly[n] = subtract(gamma1, FIELD(load_masks, attempt * 8u * l * args.z_bits, n, args.z_bits));
    ntt(lane, 0u, l);
    for (uint first = 0u; first < k; first += BAND) {
        uint rows = min(BAND, k - first);
        multiply_band(lane, item * args.matrix_stride, first, rows);
        COEFFICIENTS(n, rows) {
            store_w((attempt * k + first) * 256u + n, poly[256u * RESULT + n]);
            poly[256u * RESULT + n] = decompose(poly[256u * RESULT + n], args.gamma2).x;
        }
        barrier();
        WORDS(w, rows, args.w1_bits) {
            store_commitments(to + 16u + 8u * first * args.w1_bits + w, packed_word(RESULT, w, args.w1_bits));
        }
        barrier();
    }
}
