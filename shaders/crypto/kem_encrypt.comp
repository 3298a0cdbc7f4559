// K-PKE.Encrypt of FIPS 203, from the noise on. One workgroup an item: y in the first k polynomials, then u and v.
//
// Encapsulation stores the ciphertext. Decapsulation compares it with the one received, and picks a secret by a mask.
#include "crypto/kem.glsl"

shared uint difference;

uint key_word(uint w) { return pack_b8(load4_keys(4u * w, 4)); }

// Every stream is long enough for eta, and those of the errors use the start of theirs.
uint noise(uint item, uint stream, uint n, uint eta) {
    return binomial(FIELD(load_noise, (item * (2u * args.k + 1u) + stream) * 16u * args.eta, n, 2u * eta), eta);
}

void kernel(uint item, uint lane) {
    uint k = args.k;
    if (lane == 0u) difference = 0u;
    make_zetas(lane);
    COEFFICIENTS(n, k) poly[n] = noise(item, n / 256u, n % 256u, args.eta);
    ntt(lane, 0u, k);
    // The key's t is a last column of the matrix.
    ROLLED(i, k + 1u) {
        uvec3 sum = uvec3(0u);
        ROLLED(j, k) {
            uint at = item * args.matrix_stride + (j * k + i) * 256u + 2u * lane;
            uvec2 a = i < k ? uvec2(load_matrix(at), load_matrix(at + 1u))
                            : decode_pair(FIELD(key_word, item * args.key_stride / 4u + j * POLY_WORDS, lane, 24u));
            sum += pair_product(a, j, lane);
        }
        set_pair(k + i, lane, sum);
    }
    inverse_ntt(lane, k, k + 1u);
    COEFFICIENTS(n, k + 1u) {
        uint i = n / 256u, at = n % 256u, x = add(poly[256u * k + n], noise(item, k + i, at, 2u));
        if (i == k) x = add(x, decompress(load_messages(8u * item + at / 32u) >> at % 32u & 1u, 1u));
        poly[256u * k + n] = compress(x, i < k ? args.du : args.dv);
    }
    barrier();

    uint u_words = 8u * k * args.du, words = u_words + 8u * args.dv;
    uint keep = 0u - load_valid(item * args.valid_stride), differs = ~keep;
    for (uint w = lane; w < words; w += WORKGROUP) {
        bool in_u = w < u_words;
        uint word = packed_word(in_u ? k : 2u * k, in_u ? w : w - u_words, in_u ? args.du : args.dv);
        if (HAS_RECEIVED) differs |= word ^ pack_b8(load4_received(item * args.received_stride + 4u * w, 4));
        else store4_ciphertexts(4u * (item * words + w), 4, unpack_b8(word & keep));
    }
    if (HAS_RECEIVED) atomicOr(difference, differs);
    barrier();
    if (lane < 8u) {
        uint secret = load_derived(16u * item + lane), rejected = 0u - ((difference | 0u - difference) >> 31);
        if (HAS_RECEIVED) secret ^= rejected & (secret ^ load_rejections(8u * item + lane));
        store_secrets(8u * item + lane, secret);
    }
}
