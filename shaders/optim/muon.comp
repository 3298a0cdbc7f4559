#include "optim/weight.glsl"

void kernel(uint group, uint lane) {
    if (is_skipped()) return;
    float lr = load_lr(0u);
    UNROLLED(j, QUADS) {
        uint i = quad_start(group, j, lane);
        int count = int(args.count - i);
        vec4 weight = weight_at(i, count), gradient = gradient_at(i, count);
        vec4 mean = load4_mean(i, count), direction = load4_direction(i, count);
        set_weight(i, count, weight - lr * (args.weight_decay * weight + args.factor * direction));
        store4_mean(i, count, mean + args.rate * (gradient - mean));
    }
}
