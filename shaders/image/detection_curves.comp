// One workgroup for each threshold and class. It walks the class's detections from the best score down.
#include "reduce.glsl"

const uint POINTS = 101u, RUN = 8u;

// The bits of the best precision among the hits whose recall reaches each point and not the next.
shared uint best[POINTS];

uint start_of(uint kind) {
    uint low = 0u, high = args.count;
    while (low < high) {
        uint middle = (low + high) / 2u;
        if (load_kinds(middle) < kind) low = middle + 1u; else high = middle;
    }
    return low;
}

// `strict` marks the points that pycocotools rounds up, so that an equal recall does not reach them.
uint point_of(uint found, uint total) {
    uint point = 100u * found / total;
    uvec4 strict = uvec4(args.strict[0], args.strict[1], args.strict[2], args.strict[3]);
    return point - uint(point * total == 100u * found && (strict[point / 32u] >> point % 32u & 1u) != 0u);
}

void kernel(uint group, uint lane) {
    uint level = group / args.classes, kind = group % args.classes, total = load_totals(kind);
    uint start = start_of(kind), end = start_of(kind + 1u), found = 0u;
    if (lane < POINTS) best[lane] = 0u;
    for (uint at = start; at < end; at += RUN * WORKGROUP) {
        uint own = at + RUN * lane, bits = 0u, added;
        UNROLLED(j, RUN) if (own + j < end) {
            bits |= load_hits(level * args.count + uint(load_by_score(uint(load_by_class(own + j))))) << j;
        }
        uint so_far = found + workgroup_prefix(uint(bitCount(bits)), lane, added);
        for (; bits != 0u; bits &= bits - 1u) {
            float share = float(++so_far) / float(own + uint(findLSB(bits)) - start + 1u);
            atomicMax(best[point_of(so_far, total)], floatBitsToUint(share));
        }
        found += added;
    }
    barrier();
    uint most = 0u;
    for (uint point = lane; point < POINTS; ++point) most = max(most, best[point]);
    if (lane < POINTS) store_precisions(group * POINTS + lane, total == 0u ? -1.0 : uintBitsToFloat(most));
    if (lane == 0u) store_recalls(group, total == 0u ? -1.0 : float(found) / float(total));
}
