// At each level, a run's whole blocks are left to the level above, so no lane takes more than 2 FAN rows of one.
#include "tensor/segments.glsl"

// The blocks of the level above that lie inside a stretch.
uvec2 whole_blocks(uvec2 stretch, uint level) {
    uvec2 blocks = uvec2(ceil_div(stretch.x, FAN), stretch.y / FAN);
    return level < args.levels && blocks.x < blocks.y ? blocks : uvec2(0u);
}

void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u, quad = group * WORKGROUP + lane;
    uint row = quad / row_quads, column = quad % row_quads * 4u, i = row * args.width + column;
    if (row >= args.rows) return;
    int count = int(args.width - column);
    uvec2 run = uvec2(load_starts(row), load_starts(row + 1u)), blocks = whole_blocks(run, 0u);
    bool with_base = args.with_base != 0u || run.x == run.y;

    T4 total = !with_base ? T4(neutral()) : HAS_BASE ? load4_base(i, count) : T4(0);
    total = merge_range(total, false, run.x, run.y, blocks * FAN, column);
    for (uint level = 1u, start = 0u, len = args.count / FAN; blocks.x < blocks.y; ++level, start += len, len /= FAN) {
        uvec2 above = whole_blocks(blocks, level);
        total = merge_range(total, true, start + blocks.x, start + blocks.y, start + above * FAN, column);
        blocks = above;
    }

    if (MERGE == MERGE_MEAN) {
        T members = T(run.y - run.x + uint(with_base));
        T4 mean = total / members;
        // Integers round down.
        total = T_IS_FLOAT != 0 ? mean : mean - T4(greaterThan(mean * members, total));
    }
    store4_y(i, count, total);
}
