// K-PKE.Decrypt of FIPS 203. One workgroup an item: u in the first k polynomials, and the message in the next.
#include "crypto/kem.glsl"

uint ciphertext_word(uint w) { return pack_b8(load4_ciphertexts(4u * w, 4)); }

void kernel(uint item, uint lane) {
    uint k = args.k, start = item * args.ciphertext_stride / 4u;
    make_zetas(lane);
    COEFFICIENTS(n, k) poly[n] = decompress(FIELD(ciphertext_word, start, n, args.du), args.du);
    ntt(lane, 0u, k);
    uvec3 sum = uvec3(0u);
    ROLLED(j, k) {
        sum += pair_product(decode_pair(FIELD(load_keys, item * args.key_stride + j * POLY_WORDS, lane, 24u)), j, lane);
    }
    set_pair(k, lane, sum);
    inverse_ntt(lane, k, 1u);
    COEFFICIENTS(n, 1u) {
        uint v = decompress(FIELD(ciphertext_word, start + 8u * k * args.du, n, args.dv), args.dv);
        poly[256u * k + n] = compress(subtract(v, poly[256u * k + n]), 1u);
    }
    barrier();
    WORDS(w, 1u, 1u) store_messages(8u * item + w, packed_word(k, w, 1u));
}
