// A bitonic network on pairs of key and column. No two pairs are equal, which makes it stable and puts padding last.
#include "tensor/sort.glsl"

shared uvec2 pairs[TILE];

void kernel(uint group, uint lane) {
    uint bits = findMSB(args.span), first_row = group * (TILE >> bits);
    for (uint slot = lane; slot < TILE; slot += WORKGROUP) {
        uint row = first_row + (slot >> bits), column = slot & args.span - 1u, key = ~0u;
        if (row < args.rows && column < args.len) key = key_of(load_words(row * args.len + column));
        pairs[slot] = uvec2(key, column);
    }
    barrier();
    for (uint run = 1u; run < args.span; run *= 2u) {
        for (uint gap = run; gap > 0u; gap /= 2u) {
            UNROLLED(j, TILE / WORKGROUP / 2u) {
                // The first step of a merge mirrors the second run, so that every comparison ascends.
                uint pair = j * WORKGROUP + lane, low = 2u * pair - (pair & gap - 1u);
                uint high = low ^ (gap == run ? 2u * gap - 1u : gap);
                uvec2 a = pairs[low], b = pairs[high];
                if (a.x > b.x || a.x == b.x && a.y > b.y) {
                    pairs[low] = b;
                    pairs[high] = a;
                }
            }
            barrier();
        }
    }
    for (uint slot = lane; slot < TILE; slot += WORKGROUP) {
        uint row = first_row + (slot >> bits), column = slot & args.span - 1u;
        if (row >= args.rows || column >= args.keep) continue;
        uint from = pairs[slot].y;
        store_sorted(row * args.keep + column, load_words(row * args.len + from));
        store_sorted_order(row * args.keep + column, HAS_ORDER ? load_order(row * args.len + from) : from);
    }
}
