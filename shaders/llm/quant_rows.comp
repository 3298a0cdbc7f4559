// A lane decodes one piece, of each row in turn or of the rows that `ids` names. A bad id gives zeros.
#include "llm/formats.glsl"

void kernel(uint group, uint lane) {
    uint at = (group * WORKGROUP + lane) / args.pieces, index = (group * WORKGROUP + lane) % args.pieces;
    if (at >= args.count) return;
    uint id = HAS_IDS ? load_ids(at / args.each) : at, ids = args.rows / args.each;
    mat4 quads = mat4(0.0);
    if (SIGNED ? check_index(int(id), ids) : check_index(id, ids)) quads = values(decode(id * args.each + at % args.each, index));
    UNROLLED(i, 4u) {
        uint column = 16u * index + 4u * i;
        store4_y(at * args.width + column, int(args.width - column), quads[i]);
    }
}
