// One bad length replaces them all with an even cut of the rows, so that attention still writes each row once.
#include "reduce.glsl"

void kernel(uint unused, uint lane) {
    uint bad = 0u;
    for (uint i = lane; i <= args.sequences; i += WORKGROUP) {
        uint end = uint(load_cumulative(i));
        bool rises = i == 0u ? end == 0u : end - uint(load_cumulative(i - 1u)) - 1u < args.longest;
        if (rises && (i < args.sequences || end == args.rows)) continue;
        raise_fault(FAULT_LENGTHS, 0u, end, i);
        bad = 1u;
    }
    bool usable = team_sum(bad, lane, WORKGROUP) == 0u;
    for (uint i = lane; i < args.sequences; i += WORKGROUP) {
        uvec2 even = min(uvec2(i, i + 1u) * ceil_div(args.rows, args.sequences), args.rows);
        store16_spans(4u * i, (usable ? uvec2(load_cumulative(i), load_cumulative(i + 1u)) : even).xyxy);
    }
}
