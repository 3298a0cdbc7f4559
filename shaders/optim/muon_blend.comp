#include "optim/gradient.glsl"

void kernel(uint group, uint lane) {
    UNROLLED(j, QUADS) {
        uint i = quad_start(group, j, lane);
        int count = int(args.count - i);
        vec4 mean = load4_mean(i, count);
        store4_y(i, count, mean + args.rate * (gradient_at(i, count) - mean));
    }
}
