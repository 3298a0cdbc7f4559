#include "tensor/segments.glsl"

void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u, quad = group * WORKGROUP + lane;
    uint block = quad / row_quads, column = quad % row_quads * 4u, begin = block * args.span;
    if (block >= args.count / args.span || load_places(begin) != load_places(begin + args.span - 1u)) return;
    T4 total = merge_range(T4(neutral()), HAS_BLOCKS, block * FAN, (block + 1u) * FAN, uvec2(0u), column);
    uvec4 bits = uvec4(BITS(total.x), BITS(total.y), BITS(total.z), BITS(total.w));
    store4_merged(block * args.width + column, int(args.width - column), bits);
}
