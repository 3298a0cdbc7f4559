#include "optim/weight.glsl"

void kernel(uint group, uint lane) {
    if (is_skipped()) return;
    // The first gradient is the first velocity, without dampening.
    float lr = load_lr(0u), gain = load_steps(0u) == 1u ? 1.0 : args.gain;
    UNROLLED(j, QUADS) {
        uint i = quad_start(group, j, lane);
        int count = int(args.count - i);
        vec4 weight = weight_at(i, count), change = gradient_at(i, count) + args.weight_decay * weight;
        if (HAS_VELOCITY) {
            vec4 velocity = args.momentum * load4_velocity(i, count) + gain * change;
            store4_velocity(i, count, velocity);
            change = NESTEROV ? change + args.momentum * velocity : velocity;
        }
        set_weight(i, count, weight - lr * change);
    }
}
