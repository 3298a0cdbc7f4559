// One bad end empties every group, so the product never sees groups that overlap.
#include "reduce.glsl"

uint start_of(uint group) { return group == 0u ? 0u : group > args.count ? args.rows : uint(load_ends(group - 1u)); }

void kernel(uint unused, uint lane) {
    uint bad = 0u, tiles = 0u;
    for (uint group = lane; group < args.count; group += WORKGROUP) {
        int end = load_ends(group);
        if (!check_index(end, args.rows + 1u) || !check_index(int(start_of(group)), uint(end) + 1u)) bad = 1u;
    }
    bool usable = team_sum(bad, lane, WORKGROUP) == 0u;
    for (uint first = 0u; first < args.count + 2u; first += WORKGROUP) {
        uint group = first + lane, total;
        uint begin = usable || group > args.count ? start_of(group) : 0u;
        uint end = usable || group >= args.count ? start_of(group + 1u) : 0u;
        uint before = tiles + workgroup_prefix(ceil_div(end - begin, args.tile), lane, total);
        tiles += total;
        if (group < args.count + 2u) {
            store_bounds(2u * group, begin);
            store_bounds(2u * group + 1u, before);
        }
    }
}
