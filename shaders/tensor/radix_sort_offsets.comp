#include "reduce.glsl"

void kernel(uint digit, uint lane) {
    uint earlier = 0u;
    for (uint start = 0u; start < args.tiles; start += WORKGROUP) {
        bool live = start + lane < args.tiles;
        uint i = digit * args.tiles + start + lane, total;
        uint before = workgroup_prefix(live ? load_counts(i) : 0u, lane, total);
        if (live) store_counts(i, earlier + before);
        earlier += total;
    }
    if (lane == 0u) store_totals(digit, earlier);
}
