// A team of LANES takes one piece.
#include "reduce.glsl"

TEAM_REDUCTION(team_greatest, float, max_or_nan, floatBitsToUint, uintBitsToFloat)

void kernel(uint group, uint lane) {
    uint item = group * (WORKGROUP / LANES) + lane / LANES;
    uint bin = item / args.pieces % args.bins, row = item / args.pieces / args.bins;
    uint start = load_edges(2u * bin), end = load_edges(2u * bin + 1u), len = ceil_div(end - start, args.pieces);
    start += item % args.pieces * len;
    end = row < args.rows ? min(end, start + len) : 0u;
    float low = INFINITY, high = -INFINITY;
    for (uint i = start + lane % LANES; i < end; i += LANES) {
        float x = load_x(row * args.samples + i);
        low = min_or_nan(low, x);
        high = max_or_nan(high, x);
    }
    low = -team_greatest(-low, lane, LANES);
    high = team_greatest(high, lane, LANES);
    if (row < args.rows && lane % LANES == 0u) {
        store_least(item, low);
        store_greatest(item, high);
    }
}
