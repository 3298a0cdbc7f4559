#include "math.glsl"
#include "optim/weight.glsl"

// 1 − βᵗ, without the cancellation that it has for small t.
float correction(float rate, float steps) { return rate >= 1.0 ? 1.0 : -expm1(steps * log1p(-rate)); }

void kernel(uint group, uint lane) {
    if (is_skipped()) return;
    float steps = float(load_steps(0u)), lr = load_lr(0u), shrink = DECOUPLED ? lr * args.weight_decay : 0.0;
    float size = lr / correction(args.mean_rate, steps), unbias = inversesqrt(correction(args.square_rate, steps));
    UNROLLED(j, QUADS) {
        uint i = quad_start(group, j, lane);
        int count = int(args.count - i);
        vec4 weight = weight_at(i, count), gradient = gradient_at(i, count);
        vec4 mean = load4_mean(i, count), mean_square = load4_mean_square(i, count);
        if (!DECOUPLED) gradient += args.weight_decay * weight;
        mean += args.mean_rate * (gradient - mean);
        mean_square += args.square_rate * (gradient * gradient - mean_square);

        set_weight(i, count, weight - (shrink * weight + size * mean / (sqrt(mean_square) * unbias + args.eps)));
        store4_mean(i, count, mean);
        store4_mean_square(i, count, mean_square);
    }
}
