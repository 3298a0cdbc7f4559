// A lane's quad of the gate and of up, from two tensors or from the two halves of each row of one.
#include "math.glsl"

uint at_y, at_gate;
int count;
vec4 gate, up;

void load_quads(uint quad) {
    uint row_quads = (args.width + 3u) / 4u, row = quad / row_quads, column = quad % row_quads * 4u;
    at_y = row * args.width + column;
    at_gate = row * args.pitch + column;
    count = row < args.rows ? int(args.width - column) : 0;
    gate = load4_gate(at_gate, count);
    up = HAS_UP ? load4_up(at_y, count) : load4_gate(at_gate + args.width, count);
}
