// ML-DSA.Verify_internal of FIPS 204, up to the last hash. One workgroup a signature.
#include "crypto/dsa_challenge.glsl"
#include "crypto/dsa_matrix.glsl"

shared uint hints[64], flaws;

uint key_word(uint w) { return pack_b8(load4_t1(4u * w, 4)); }

// HintBitUnpack, with an entry of the list to an invocation. It says whether that entry and the counts are well formed.
bool unpack_hint(uint start, uint entry) {
    uint row = 0u, row_start = 0u, previous = 0u;
    bool good = true;
    ROLLED(i, args.k) {
        uint end = load_responses(start + args.omega + i);
        good = good && previous <= end && end <= args.omega;
        if (end <= entry) {
            row = i + 1u;
            row_start = end;
        }
        previous = end;
    }
    uint n = load_responses(start + entry);
    if (row == args.k) return good && n == 0u;
    atomicOr(hints[8u * row + n / 32u], 1u << n % 32u);
    return good && (entry == row_start || load_responses(start + entry - 1u) < n);
}

uint use_hint(uint r, uint hint) {
    uint parts = args.w1_bits == 4u ? 16u : 44u;
    uvec2 split = decompose(r, args.gamma2);
    uint moved = split.x + hint * (split.y > 0u && split.y <= args.gamma2 ? 1u : parts - 1u);
    return min(moved, moved - parts);
}

void kernel(uint item, uint lane) {
    uint k = args.k, l = args.l, start = item * args.response_stride, gamma1 = 1u << args.z_bits - 1u;
    if (lane == 0u) flaws = 0u;
    if (lane < 64u) hints[lane] = 0u;
    if (lane < STREAM_WORDS) stream[lane] = pack_b8(load4_streams(4u * (item * STREAM_WORDS + lane), 4));
    make_zetas(lane);
    bool good = sample_in_ball(lane, l, args.tau);
    if (lane < args.omega) good = unpack_hint(start + 32u * l * args.z_bits, lane) && good;
    // A signature starts at any byte. Each field of z lies within three.
    COEFFICIENTS(n, l) {
        uint bit = n * args.z_bits, at = start + bit / 8u;
        uint bytes = load_responses(at) | load_responses(at + 1u) << 8 | load_responses(at + 2u) << 16;
        poly[n] = subtract(gamma1, straddling(bytes, 0u, bit % 8u, args.z_bits));
        good = good && magnitude(poly[n]) < gamma1 - args.tau * args.eta;
    }
    if (!good) atomicOr(flaws, 1u);
    ntt(lane, 0u, l + 1u);
    if (lane == 0u) store_sound(item, 1u - flaws);

    uint key = item * args.key_stride / 4u;
    for (uint first = 0u; first < k; first += BAND) {
        uint rows = min(BAND, k - first);
        COEFFICIENTS(n, rows) poly[256u * RESULT + n] = FIELD(key_word, key, 256u * first + n, T1_BITS) << T0_BITS;
        ntt(lane, RESULT, rows);
        COEFFICIENTS(n, rows) {
            uint ct1 = montgomery(poly[256u * RESULT + n], poly[256u * l + n % 256u]);
            poly[256u * RESULT + n] = lift(row_product(item * args.matrix_stride, first, n) + Q - ct1);
        }
        inverse_ntt(lane, RESULT, rows);
        COEFFICIENTS(n, rows) {
            poly[256u * RESULT + n] = use_hint(poly[256u * RESULT + n], hints[8u * first + n / 32u] >> n % 32u & 1u);
        }
        barrier();
        WORDS(w, rows, args.w1_bits) {
            uint to = 4u * (8u * (item * k + first) * args.w1_bits + w);
            store4_w1(to, 4, unpack_b8(packed_word(RESULT, w, args.w1_bits)));
        }
        barrier();
    }
}
