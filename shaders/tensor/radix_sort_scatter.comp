// A round takes one key a lane. Each lane marks its bit under its digit, and the bits below it give a stable rank.
#include "reduce.glsl"

const uint WORDS = WORKGROUP / 32u, ROUNDS = TILE / WORKGROUP;
shared uint next_place[DIGITS], marks[WORDS][DIGITS];

void kernel(uint tile, uint lane) {
    uint keys[ROUNDS], positions[ROUNDS];
    UNROLLED(j, ROUNDS) {
        uint i = min(tile * TILE + j * WORKGROUP + lane, args.count - 1u);
        keys[j] = load_keys(i);
        positions[j] = HAS_ORDER ? load_order(i) : i;
    }
    uint earlier = 0u;
    UNROLLED(j, DIGITS / WORKGROUP) {
        uint digit = j * WORKGROUP + lane, total;
        uint lower = earlier + workgroup_prefix(load_totals(digit), lane, total);
        next_place[digit] = lower + load_offsets(digit * ceil_div(args.count, TILE) + tile);
        UNROLLED(word, WORDS) marks[word][digit] = 0u;
        earlier += total;
    }

    UNROLLED(j, ROUNDS) {
        bool live = tile * TILE + j * WORKGROUP + lane < args.count;
        uint digit = (keys[j] >> args.shift) % DIGITS, bit = 1u << lane % 32u;
        barrier();
        if (live) atomicOr(marks[lane / 32u][digit], bit);
        barrier();
        uint place = next_place[digit], rank = 0u, peers = 0u;
        UNROLLED(word, WORDS) {
            uint marked = marks[word][digit];
            rank += bitCount(marked & (word < lane / 32u ? ~0u : word == lane / 32u ? bit - 1u : 0u));
            peers += bitCount(marked);
        }
        barrier();
        if (live && rank == 0u) {
            next_place[digit] = place + peers;
            UNROLLED(word, WORDS) marks[word][digit] = 0u;
        }
        if (live) {
            store_sorted(place + rank, keys[j]);
            store_sorted_order(place + rank, positions[j]);
        }
    }
}
