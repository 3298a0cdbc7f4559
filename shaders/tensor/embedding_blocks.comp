#include "tensor/embedding_sum.glsl"

void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u, quad = group * WORKGROUP + lane;
    uint block = quad / row_quads, column = quad % row_quads * 4u, begin = block * args.block, end = begin + args.block;
    if (block >= args.count / args.block || load_keys(begin) != load_keys(end - 1u)) return;
    store4_blocks(block * args.width + column, int(args.width - column), sum_sorted(begin, end, column));
}
