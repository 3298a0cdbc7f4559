#include "nn/loss.glsl"

void kernel(uint group, uint lane) {
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    store4_losses(i, count, transpose(penalties(i, count))[0]);
}
