// The second half of an attempt of ML-DSA.Sign_internal: z, the hints and the verdict. One workgroup an attempt.
// Every attempt does all of the work, so that nothing shows which bound it broke, or where.
#include "crypto/dsa_challenge.glsl"

// The products of the challenge, in the order of the key.
const uint S1 = 0u, S2 = 1u, T0 = 2u;

shared uint flaws, hint_count;

void kernel(uint attempt, uint lane) {
    uint k = args.k, l = args.l, item = load_pending(attempt / args.attempts);
    if (!check_index(item, args.items)) return;
    uint gamma1 = 1u << args.z_bits - 1u, gamma2 = args.gamma2, beta = args.tau * args.eta;
    uint z_words = 8u * l * args.z_bits, from = item * args.key_stride, to = attempt * (z_words + 8u * k);
    if (lane == 0u) flaws = hint_count = 0u;
    if (lane < STREAM_WORDS) stream[lane] = load_streams(attempt * STREAM_WORDS + lane);
    make_zetas(lane);
    uint flawed = REJECTED * uint(!sample_in_ball(lane, RESULT, args.tau)), hints = 0u;
    ntt(lane, RESULT, 1u);

    ROLLED(part, 3u) {
        uint count = part == S1 ? l : k, bits = part == T0 ? T0_BITS : args.eta_bits;
        uint bound = part == T0 ? 1u << T0_BITS - 1u : args.eta;
        COEFFICIENTS(n, count) {
            uint field = FIELD(load_vectors, from, n, bits);
            flawed |= MALFORMED * uint(field > 2u * bound);
            poly[n] = subtract(bound, field);
        }
        from += 8u * count * bits;
        ntt(lane, 0u, count);
        COEFFICIENTS(n, count) poly[n] = lift(montgomery(poly[n], poly[256u * RESULT + n % 256u]));
        inverse_ntt(lane, 0u, count);

        COEFFICIENTS(n, count) {
            uint product = poly[n], at = attempt * k * 256u + n;
            if (part == S1) {
                uint z = add(subtract(gamma1, FIELD(load_masks, attempt * z_words, n, args.z_bits)), product);
                flawed |= REJECTED * uint(magnitude(z) >= gamma1 - beta);
                poly[n] = subtract(gamma1, z);
            } else if (part == S2) {
                uint r = subtract(load_w(at), product);
                flawed |= REJECTED * uint(magnitude(decompose(r, gamma2).y) >= gamma2 - beta);
                store_w(at, r);
            } else {
                uint r = load_w(at), hint = uint(decompose(r, gamma2).x != decompose(add(r, product), gamma2).x);
                flawed |= REJECTED * uint(magnitude(product) >= gamma2);
                hints += hint;
                poly[n] = hint;
            }
        }
        barrier();
        uint out_bits = part == S1 ? args.z_bits : part == T0 ? 1u : 0u;
        WORDS(w, count, out_bits) store_candidates(to + w, packed_word(0u, w, out_bits));
        to += 8u * count * out_bits;
        barrier();
    }
    atomicOr(flaws, flawed);
    atomicAdd(hint_count, hints);
    barrier();
    if (lane == 0u) store_verdicts(attempt, min(flaws | REJECTED * uint(hint_count > args.omega), MALFORMED));
}
