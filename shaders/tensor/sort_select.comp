// A radix select on a tile held in registers: digit by digit, a histogram of the keys still in question gives the next
// digit of the k-th key. Each lane holds neighbouring words, so one prefix sum keeps the chosen ones in order.
#include "reduce.glsl"
#include "tensor/sort.glsl"

const uint ITEMS = TILE / WORKGROUP, OWN_DIGITS = DIGITS / WORKGROUP;
shared uint tally[DIGITS];
// The k-th key's digit, how many keys with that digit are wanted, and how many there are.
shared uvec3 verdict;

void kernel(uint group, uint lane) {
    uint tiles = ceil_div(args.len, TILE), row = group / tiles, tile = group % tiles;
    uint row_start = row * args.len, start = tile * TILE + lane * ITEMS, keys[ITEMS];
    UNROLLED(j, ITEMS / 4u) {
        int count = int(args.len - start - 4u * j);
        uvec4 words = load4_words(row_start + start + 4u * j, count);
        // Padding has the last key and comes last, so it is never wanted.
        UNROLLED(c, 4u) keys[4u * j + c] = int(c) < count ? key_of(words[c]) : ~0u;
    }

    // The keys below `bound` are chosen, and the first `wanted` of those whose `known` bits equal it.
    uint k = min(args.k, args.len - tile * TILE), wanted = k, bound = 0u, known = 0u;
    bool settled = false;
    for (int shift = 24; shift >= 0 && !settled; shift -= 8) {
        UNROLLED(j, OWN_DIGITS) tally[lane * OWN_DIGITS + j] = 0u;
        barrier();
        UNROLLED(j, ITEMS) if ((keys[j] & known) == bound) atomicAdd(tally[(keys[j] >> shift) % DIGITS], 1u);
        barrier();
        uint own = 0u, total;
        UNROLLED(j, OWN_DIGITS) own += tally[lane * OWN_DIGITS + j];
        uint lower = workgroup_prefix(own, lane, total);
        UNROLLED(j, OWN_DIGITS) {
            uint digit = lane * OWN_DIGITS + j, count = tally[digit];
            if (lower < wanted && wanted <= lower + count) verdict = uvec3(digit, wanted - lower, count);
            lower += count;
        }
        barrier();
        bound |= verdict.x << shift;
        known |= DIGITS - 1u << shift;
        wanted = verdict.y;
        settled = wanted == verdict.z;
    }

    // The low half counts keys below the bound, and the high half those at it.
    uint own = 0u, total;
    UNROLLED(j, ITEMS) own += keys[j] < bound ? 1u : (keys[j] & known) == bound ? 0x10000u : 0u;
    uint before = workgroup_prefix(own, lane, total), ties = before >> 16, chosen = 0u;
    uint place = row * args.kept + tile * args.k + (before & 0xffffu) + min(ties, wanted);
    UNROLLED(j, ITEMS) {
        bool tied = (keys[j] & known) == bound;
        if (keys[j] < bound || tied && ties < wanted) chosen |= 1u << j;
        ties += uint(tied);
    }
    for (; chosen != 0u; chosen &= chosen - 1u, ++place) {
        uint column = start + findLSB(chosen);
        store_chosen(place, load_words(row_start + column));
        store_chosen_order(place, HAS_ORDER ? load_order(row_start + column) : column);
    }
}
