// Merges one quad of a stretch of sorted entries, or of blocks of them.
#include "math.glsl"
#include "tensor/partial.glsl"
#include "tensor/residue.glsl"

T neutral() {
    if (MERGE == MERGE_MAX) return VALUE(T_IS_FLOAT != 0 ? 0xff800000u : T_IS_SIGNED != 0 ? 0x80000000u : 0u);
    if (MERGE == MERGE_MIN) return VALUE(T_IS_FLOAT != 0 ? 0x7f800000u : T_IS_SIGNED != 0 ? 0x7fffffffu : ~0u);
    return T(MERGE == MERGE_PROD);
}

T4 merge(T4 a, T4 b) {
    if (MERGE == MERGE_SUM || MERGE == MERGE_MEAN) return a + b;
    if (MERGE == MERGE_PROD) return a * b;
#if T_IS_FLOAT
    UNROLLED(c, 4u) a[c] = MERGE == MERGE_MAX ? max_or_nan(a[c], b[c]) : min_or_nan(a[c], b[c]);
    return a;
#else
    if (MERGE == MERGE_RESIDUE) {
        UNROLLED(c, 4u) a[c] = T(add_residues(uint(a[c]), uint(b[c])));
        return a;
    }
    return MERGE == MERGE_MAX ? max(a, b) : min(a, b);
#endif
}

// Takes `begin` to `end` less the `gap`. Several loads at a time hide their latency.
T4 merge_range(T4 total, const bool of_blocks, uint begin, uint end, uvec2 gap, uint column) {
    const uint BATCH = 4u;
    uint skipped = gap.y - gap.x, stop = end - skipped;
    int count = int(args.width - column);
    for (uint start = begin; start < stop; start += BATCH) {
        uint rows[BATCH];
        T4 next[BATCH];
        UNROLLED(j, BATCH) {
            uint at = min(start + j, stop - 1u);
            if (at >= gap.x) at += skipped;
            rows[j] = of_blocks ? at : load_order(at);
        }
        UNROLLED(j, BATCH) {
            uint i = rows[j] * args.width + column;
            int live = start + j < stop ? count : 0;
            if (of_blocks) {
                uvec4 bits = load4_blocks(i, live);
                UNROLLED(c, 4u) next[j][c] = VALUE(bits[c]);
            } else {
                next[j] = load4_source(i, live);
                if (MERGE == MERGE_RESIDUE) UNROLLED(c, 4u) next[j][c] = VALUE(residue(next[j][c]));
            }
        }
        UNROLLED(j, BATCH) if (start + j < stop) total = merge(total, next[j]);
    }
    return total;
}
