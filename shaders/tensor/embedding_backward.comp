#include "tensor/embedding_sum.glsl"

void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u, quad = group * WORKGROUP + lane;
    uint id = quad / row_quads, column = quad % row_quads * 4u;
    if (id >= args.rows) return;
    int count = int(args.width - column);
    uint begin = load_starts(id), end = load_starts(id + 1u);
    uint first = ceil_div(begin, args.block), last = max(end / args.block, first);

    vec4 sum = sum_sorted(begin, min(first * args.block, end), column);
    for (uint start = first; start < last; start += 4u) {
        UNROLLED(j, 4u) sum += load4_blocks((start + j) * args.width + column, start + j < last ? count : 0);
    }
    store4_table(id * args.width + column, count, sum + sum_sorted(last * args.block, end, column));
}
