// Each team of lanes ranks its stretch of the tile, a word a lane at a time. The tile is then put in order in shared
// memory, so that the words of one digit are written side by side.
#include "reduce.glsl"
#include "tensor/sort.glsl"

#if HAS_SUBGROUPS
const uint TEAM = SUBGROUP;
#define team_barrier subgroupBarrier
#else
const uint TEAM = 32u;
#define team_barrier barrier
#endif
const uint TEAMS = WORKGROUP / TEAM, ITEMS = TILE / WORKGROUP, OWN_DIGITS = DIGITS / WORKGROUP;

// First each team's tally of each digit, then the tile's words in order, and then their positions.
shared uint stage[TILE > TEAMS * DIGITS ? TILE : TEAMS * DIGITS];
// From a word's slot in the ordered tile to its place in the row, by digit.
shared uint moves[DIGITS];

// The lanes of the team that hold this digit: how many come before this one, and how many there are.
#if HAS_SUBGROUPS
uvec2 peers(uint digit, uint lane) {
    uvec4 same = subgroupBallot(true);
    UNROLLED(bit, 8u) {
        bool set = (digit & 1u << bit) != 0u;
        same &= subgroupBallot(set) ^ (set ? 0u : ~0u);
    }
    if (SUBGROUP <= 32u) return uvec2(bitCount(same.x & (1u << lane % SUBGROUP) - 1u), bitCount(same.x));
    return uvec2(subgroupBallotExclusiveBitCount(same), subgroupBallotBitCount(same));
}
#else
shared uint marks[TEAMS * DIGITS];

uvec2 peers(uint digit, uint lane) {
    uint at = lane / TEAM * DIGITS + digit, bit = 1u << lane % TEAM;
    atomicAnd(marks[at], 0u);
    barrier();
    atomicOr(marks[at], bit);
    barrier();
    return uvec2(bitCount(marks[at] & bit - 1u), bitCount(marks[at]));
}
#endif

uint digit_of(uint word) { return (key_of(word) >> args.shift) % DIGITS; }

void kernel(uint group, uint lane) {
    uint tiles = ceil_div(args.len, TILE), row = group / tiles, tile = group % tiles;
    uint row_start = row * args.len, start = tile * TILE + lane / TEAM * TEAM * ITEMS + lane % TEAM;
    uint tally = lane / TEAM * DIGITS, live = args.len - tile * TILE;

    // Past the row's end, the last digit keeps a lane's items behind all the real ones.
#define DIGIT(j) (start + (j) * TEAM < args.len ? digit_of(words[j]) : DIGITS - 1u)
    uint words[ITEMS], slots[ITEMS], row_places[OWN_DIGITS];
    UNROLLED(j, ITEMS) words[j] = load_words(row_start + min(start + j * TEAM, args.len - 1u));
    UNROLLED(j, OWN_DIGITS) {
        uint digit = j * WORKGROUP + lane, at = digit * tiles + tile;
        row_places[j] = at == 0u ? 0u : load_ends(row * DIGITS * tiles + at - 1u);
        UNROLLED(team, TEAMS) stage[team * DIGITS + digit] = 0u;
    }
    barrier();
    UNROLLED(j, ITEMS) {
        uint digit = DIGIT(j);
        uvec2 found = peers(digit, lane);
        slots[j] = stage[tally + digit] + found.x;
        team_barrier();
        if (found.x == 0u) stage[tally + digit] = slots[j] + found.y;
        team_barrier();
    }
    barrier();

    // The tallies become the slot at which each team's words of each digit start.
    uint lower = 0u;
    UNROLLED(j, OWN_DIGITS) {
        uint digit = j * WORKGROUP + lane, count = 0u, total;
        UNROLLED(team, TEAMS) count += stage[team * DIGITS + digit];
        uint slot = lower + workgroup_prefix(count, lane, total);
        lower += total;
        moves[digit] = row_places[j] - slot;
        UNROLLED(team, TEAMS) {
            uint own = stage[team * DIGITS + digit];
            stage[team * DIGITS + digit] = slot;
            slot += own;
        }
    }
    barrier();
    UNROLLED(j, ITEMS) slots[j] += stage[tally + DIGIT(j)];
    barrier();
    UNROLLED(j, ITEMS) stage[slots[j]] = words[j];

    uint positions[ITEMS], places[ITEMS];
    UNROLLED(j, ITEMS) {
        uint column = min(start + j * TEAM, args.len - 1u);
        positions[j] = HAS_ORDER ? load_order(row_start + column) : column;
    }
    barrier();
    UNROLLED(j, ITEMS) {
        uint slot = j * WORKGROUP + lane, word = stage[slot];
        places[j] = slot < live ? moves[digit_of(word)] + slot : args.len;
        // This test also keeps the stores in the row if another thread has written the words since they were counted.
        if (places[j] < args.len) store_sorted(row_start + places[j], word);
    }
    barrier();
    UNROLLED(j, ITEMS) stage[slots[j]] = positions[j];
    barrier();
    UNROLLED(j, ITEMS) if (places[j] < args.len) store_sorted_order(row_start + places[j], stage[j * WORKGROUP + lane]);
}
