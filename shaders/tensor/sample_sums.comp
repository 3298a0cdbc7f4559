#include "tensor/sample.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, nodes = ceil_div(args.len, FAN);
    float weights[FAN];
    if (i < args.rows * nodes) store_sums(i, children(i / nodes * args.len, args.len, i % nodes, weights));
}
