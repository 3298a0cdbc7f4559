// Keccak-f[1600] on a state that a workgroup shares, a word to an invocation. Those past the fiftieth only keep step.
#include "crypto/rounds.glsl"

// The offsets of rho, from FIPS 202, table 2, by x + 5y.
const uint OFFSETS[25] = {
    0u, 1u, 62u, 28u, 27u, 36u, 44u, 6u, 55u, 20u, 3u, 10u, 43u, 25u, 39u,
    41u, 45u, 15u, 21u, 8u, 18u, 2u, 61u, 56u, 14u,
};

shared uint before_theta[WORKGROUP], after_theta[WORKGROUP];

uint parity(uint w) {
    return before_theta[w] ^ before_theta[w + 10u] ^ before_theta[w + 20u] ^ before_theta[w + 30u]
         ^ before_theta[w + 40u];
}

// The word that rho and pi bring to one side of (x, y), and the shift that it then needs.
uvec2 origin(uint x, uint y, uint side) {
    uint from = (x + 3u * y) % 5u + 5u * (x % 5u), by = OFFSETS[from];
    return uvec2(2u * from + (side ^ by >> 5), by & 31u);
}

uint moved(uvec2 from) { return after_theta[from.x] << from.y | after_theta[from.x ^ 1u] >> 1 >> 31u - from.y; }

uint team_permute(uint word, uint lane) {
    uint side = lane & 1u, x = lane / 2u % 5u, y = lane / 10u % 5u;
    uint left = (x + 4u) % 5u * 2u + side, right = (x + 1u) % 5u * 2u + side;
    uvec2 first = origin(x, y, side), second = origin(x + 1u, y, side), third = origin(x + 2u, y, side);
    ROLLED(turn, ROUNDS) {
        before_theta[lane] = word;
        barrier();
        after_theta[lane] = word ^ parity(left) ^ (parity(right) << 1 | parity(right ^ 1u) >> 31);
        barrier();
        uvec2 constant = iota(turn);
        word = moved(first) ^ ~moved(second) & moved(third) ^ (lane == 0u ? constant.x : lane == 1u ? constant.y : 0u);
    }
    return word;
}
