#include "math.glsl"

// OpenCV's weights for 1 to 9 taps without a sigma, in 256ths, from the centre outwards.
const float FIXED[15] = float[](256, 128, 64, 96, 64, 16, 72, 56, 28, 8, 60, 51, 30, 13, 4);

float weight(uint away, float sigma) {
    uint reach = args.taps / 2u;
    if (is_nan(sigma) || sigma <= 0.0) {
        if (reach <= 4u) return FIXED[reach * (reach + 1u) / 2u + away] / 256.0;
        sigma = 0.3 * float(reach) + 0.5;
    }
    float rate = -0.5 / square(clamp(sigma, 1e-3, 1e9)), total = 1.0;
    for (uint i = 1u; i <= reach; ++i) total += 2.0 * exp(rate * float(i * i));
    return exp(rate * float(away * away)) / total;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i / args.taps >= args.count) return;
    store_weights(i, weight(uint(abs(int(i % args.taps) - int(args.taps / 2u))), load_sigmas(i / args.taps)));
}
