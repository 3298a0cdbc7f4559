// Keccak-f[1600] on a state in one invocation's registers, with each 64-bit lane as two words.
//
// The state stays in registers only while every index is a constant, so words come and go through the invocation's
// own column of shared memory. Drivers inline `permute`: call it in one place.
#include "crypto/rounds.glsl"

const uint STATE_WORDS = 50u;

uvec2 state[25];
shared uint stage[STATE_WORDS * WORKGROUP];
#define staged(w) stage[(w) * WORKGROUP + gl_LocalInvocationIndex]

// Not loops, which lavapipe would leave rolled.
#define FIVE(F, i) F(i) F(i + 1u) F(i + 2u) F(i + 3u) F(i + 4u)
#define EACH_LANE(F) FIVE(F, 0u) FIVE(F, 5u) FIVE(F, 10u) FIVE(F, 15u) FIVE(F, 20u)

#define CLEAR(i) state[i] = uvec2(0u);
void clear_state() { EACH_LANE(CLEAR) }

// Adds the first staged `words`, an even number, to the state.
#define ABSORB(i) state[i] ^= uvec2(staged(2u * (i)), staged(2u * (i) + 1u)) & (2u * (i) < words ? ~0u : 0u);
void absorb(uint words) { EACH_LANE(ABSORB) }

#define STAGE(i) staged(2u * (i)) = state[i].x; staged(2u * (i) + 1u) = state[i].y;
void stage_state() { EACH_LANE(STAGE) }

uvec2 rotate(uvec2 v, uint by) {
    v = by < 32u ? v : v.yx;
    return v << (by & 31u) | v.yx >> (32u - by & 31u);
}

#define PARITY(x) c[x] = state[x] ^ state[x + 5u] ^ state[x + 10u] ^ state[x + 15u] ^ state[x + 20u];
#define THETA(x) d[x] = c[(x + 4u) % 5u] ^ rotate(c[(x + 1u) % 5u], 1u);
#define RHO(i, by) rotate(state[i] ^ d[i % 5], by)
#define CHI(i) state[i] = b[i] ^ ~b[(i) / 5u * 5u + (i + 1u) % 5u] & b[(i) / 5u * 5u + (i + 2u) % 5u];

void permute() {
    ROLLED(turn, ROUNDS) {
        uvec2 c[5], d[5];
        FIVE(PARITY, 0u)
        FIVE(THETA, 0u)
        // In the order that pi gives them.
        uvec2 b[25] = {
            state[0] ^ d[0], RHO(6, 44u), RHO(12, 43u), RHO(18, 21u), RHO(24, 14u),
            RHO(3, 28u), RHO(9, 20u), RHO(10, 3u), RHO(16, 45u), RHO(22, 61u),
            RHO(1, 1u), RHO(7, 6u), RHO(13, 25u), RHO(19, 8u), RHO(20, 18u),
            RHO(4, 27u), RHO(5, 36u), RHO(11, 10u), RHO(17, 15u), RHO(23, 56u),
            RHO(2, 62u), RHO(8, 55u), RHO(14, 39u), RHO(15, 41u), RHO(21, 2u),
        };
        EACH_LANE(CHI)
        state[0] ^= iota(turn);
    }
}
