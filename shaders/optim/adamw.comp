#include "math.glsl"

// 1 − βᵗ, without the cancellation that it has for small t.
float correction(float rate, float steps) { return rate >= 1.0 ? 1.0 : -expm1(steps * log1p(-rate)); }

void kernel(uint group, uint lane) {
    float steps = float(load_steps(0u)), lr = load_lr(0u);
    float size = lr / correction(args.mean_rate, steps), unbias = inversesqrt(correction(args.square_rate, steps));
    UNROLLED(j, QUADS) {
        uint i = 4u * ((group * QUADS + j) * WORKGROUP + lane);
        int count = int(args.count - i);
        vec4 weight = load4_parameter(i, count), gradient = load4_gradient(i, count);
        vec4 mean = load4_mean(i, count), mean_square = load4_mean_square(i, count);
        if (HAS_MASTER) {
            // A master that no longer rounds to its weight is out of date: the first step, or a weight that was loaded.
            vec4 master = load4_master(i, count);
            weight = mix(weight, master, equal(T_unpack(T_pack(master)), weight));
        }
        mean += args.mean_rate * (gradient - mean);
        mean_square += args.square_rate * (gradient * gradient - mean_square);
        weight -= lr * args.weight_decay * weight + size * mean / (sqrt(mean_square) * unbias + args.eps);

        store4_parameter(i, count, weight);
        if (HAS_MASTER) store4_master(i, count, weight);
        store4_mean(i, count, mean);
        store4_mean_square(i, count, mean_square);
    }
}
