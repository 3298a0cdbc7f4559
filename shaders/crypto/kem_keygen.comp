// K-PKE.KeyGen of FIPS 203, from the noise on. One workgroup a key: s in the first k polynomials, then e and t.
#include "crypto/kem.glsl"

void kernel(uint item, uint lane) {
    uint k = args.k, eta = args.eta;
    make_zetas(lane);
    COEFFICIENTS(n, 2u * k) poly[n] = binomial(FIELD(load_noise, item * 32u * k * eta, n, 2u * eta), eta);
    ntt(lane, 0u, 2u * k);
    ROLLED(i, k) {
        uvec3 sum = pair_product(uvec2(1u, 0u), k + i, lane);
        ROLLED(j, k) {
            uint at = ((item * k + i) * k + j) * 256u + 2u * lane;
            sum += pair_product(uvec2(load_matrix(at), load_matrix(at + 1u)), j, lane);
        }
        set_pair(k + i, lane, sum);
    }
    barrier();
    WORDS(w, 2u * k, 12u) store_keys(item * args.key_stride + w, packed_word(0u, w, 12u));
}
