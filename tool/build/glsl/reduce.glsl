// Reductions across a team: `lanes` neighbouring lanes, a constant power of two up to WORKGROUP.
// Every lane of the workgroup must make the call, and each gets its team's result. The order is fixed.

#include "math.glsl"

shared uint team_words[WORKGROUP];

#if HAS_SUBGROUPS

#define TEAM_REDUCTION(name, type, combine, to_bits, from_bits) \
    type name(type value, uint lane, const uint lanes) { \
        [[unroll]] for (uint step = 1u; step < min(lanes, SUBGROUP); step *= 2u) { \
            value = combine(value, subgroupShuffleXor(value, step)); \
        } \
        if (lanes <= SUBGROUP) return value; \
        barrier(); \
        if (lane % SUBGROUP == 0u) team_words[lane / SUBGROUP] = to_bits(value); \
        barrier(); \
        uint start = lane / lanes * (lanes / SUBGROUP); \
        value = from_bits(team_words[start]); \
        [[unroll]] for (uint i = 1u; i < lanes / SUBGROUP; ++i) value = combine(value, from_bits(team_words[start + i])); \
        return value; \
    }

#else

#define TEAM_REDUCTION(name, type, combine, to_bits, from_bits) \
    type name(type value, uint lane, const uint lanes) { \
        if (lanes == 1u) return value; \
        barrier(); \
        team_words[lane] = to_bits(value); \
        [[unroll]] for (uint step = lanes / 2u; step > 0u; step /= 2u) { \
            barrier(); \
            if (lane % lanes < step) { \
                value = combine(value, from_bits(team_words[lane + step])); \
                team_words[lane] = to_bits(value); \
            } \
        } \
        barrier(); \
        return from_bits(team_words[lane / lanes * lanes]); \
    }

#endif

#define PLUS(a, b) ((a) + (b))
TEAM_REDUCTION(team_sum, float, PLUS, floatBitsToUint, uintBitsToFloat)
TEAM_REDUCTION(team_sum, uint, PLUS, uint, uint)
TEAM_REDUCTION(team_max, float, max, floatBitsToUint, uintBitsToFloat)

// The sum of `value` over the lanes before this one, and over the whole workgroup.
uint workgroup_prefix(uint value, uint lane, out uint total) {
#if HAS_SUBGROUPS
    uint before = subgroupExclusiveAdd(value);
    barrier();
    if (lane % SUBGROUP == SUBGROUP - 1u) team_words[lane / SUBGROUP] = before + value;
    barrier();
    total = 0u;
    UNROLLED(i, WORKGROUP / SUBGROUP) {
        if (i < lane / SUBGROUP) before += team_words[i];
        total += team_words[i];
    }
    return before;
#else
    uint sum = value;
    [[unroll]] for (uint step = 1u; step < 2u * WORKGROUP; step *= 2u) {
        barrier();
        team_words[lane] = sum;
        barrier();
        if (lane >= step) sum += team_words[lane - step];
    }
    total = team_words[WORKGROUP - 1u];
    return sum - value;
#endif
}
