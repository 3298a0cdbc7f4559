// RMSProp: alpha is the gradient's share in the averages, and beta the momentum.
// Adagrad: alpha is the decay of the learning rate, and beta the first value of the sum.
// Lion: alpha is the gradient's share in the direction, and beta its share in the average.
#include "optim/weight.glsl"

void kernel(uint group, uint lane) {
    if (is_skipped()) return;
    float lr = load_lr(0u);
    uint steps = load_steps(0u);
    UNROLLED(j, QUADS) {
        uint i = quad_start(group, j, lane);
        int count = int(args.count - i);
        vec4 weight = weight_at(i, count), gradient = gradient_at(i, count), moment = load4_moment(i, count), change;
        if (ADAPTATION != ADAPTATION_LION) gradient += args.weight_decay * weight;
        if (ADAPTATION == ADAPTATION_LION) {
            change = sign(moment + args.alpha * (gradient - moment)) + args.weight_decay * weight;
            moment += args.beta * (gradient - moment);
        } else if (ADAPTATION == ADAPTATION_ADAGRAD) {
            moment += (steps == 1u ? args.beta : 0.0) + gradient * gradient;
            change = gradient / (sqrt(moment) + args.eps) / (1.0 + float(steps - 1u) * args.alpha);
        } else {
            moment += args.alpha * (gradient * gradient - moment);
            vec4 variance = moment;
            if (HAS_MEAN) {
                vec4 mean = load4_mean(i, count);
                mean += args.alpha * (gradient - mean);
                store4_mean(i, count, mean);
                variance = max(variance - mean * mean, 0.0);
            }
            change = gradient / (sqrt(variance) + args.eps);
            if (HAS_VELOCITY) {
                change += args.beta * load4_velocity(i, count);
                store4_velocity(i, count, change);
            }
        }
        store4_moment(i, count, moment);
        set_weight(i, count, weight - lr * change);
    }
}
