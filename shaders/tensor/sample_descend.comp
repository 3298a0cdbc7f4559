// The tree's levels lie one after another from the weights up, each as [rows, nodes of the level].
#include "math.glsl"
#include "philox.glsl"
#include "tensor/sample.glsl"

float chance(uint i, uint level) {
    uvec4 draw = load4_draw(0u, 4);
    return unit_interval(philox(uvec4(i, level, draw.zw), draw.xy)).x;
}

// With NUCLEUS, the first leaf at which the running sum reaches `share` of the total, and the share up to its end.
// Otherwise each level draws afresh, so that a leaf's chance is as fine as its weight however many there are.
uint descend(uint i, inout float share) {
    uint row = i / args.samples, start = args.rows * args.nodes, node = 0u;
    precise float total, target, passed = 0.0, weight = 0.0;
    for (uint level = args.levels; level-- > 0u;) {
        uint len = (args.len - 1u >> findMSB(FAN) * level) + 1u;
        start -= args.rows * len;
        float weights[FAN], sum = children(start + row * len, len, node, weights);
        if (level == args.levels - 1u) {
            if (!is_finite(sum) || sum <= 0.0) raise_fault(FAULT_TOTAL_WEIGHT, 0u, floatBitsToUint(sum), 0u);
            total = sum;
            target = share * sum;
        }
        if (!NUCLEUS) target = chance(i, level) * sum;

        // A child without weight is never taken, even where rounding leaves the target past the last.
        uint child = 0u;
        precise float running = 0.0, before = 0.0;
        UNROLLED(c, FAN) {
            if (weights[c] > 0.0 && (running == 0.0 || running < target)) {
                child = c;
                before = running;
                weight = weights[c];
            }
            running += weights[c];
        }
        node = node * FAN + child;
        target -= before;
        passed += before;
    }
    share = (passed + weight) / total;
    return node;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.rows * args.samples) return;
    float share = args.top_p;
    uint leaf = descend(i, share);
    if (NUCLEUS) {
        share *= chance(i, 0u);
        leaf = min(leaf, descend(i, share));
    }
    store_y(i, HAS_NAMES ? load_names(i / args.samples * args.len + leaf) : int(leaf));
}
