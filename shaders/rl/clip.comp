#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.count) return;
    float ratio = exp(load_log_prob(i) - load_old_log_prob(i)), advantage = load_advantage(i), share = -1.0 / float(args.count);
    float clipped = is_nan(ratio) ? ratio : clamp(ratio, 1.0 - args.clip, 1.0 + args.clip);
    // Where the two objectives tie, each has half of the gradient.
    float factor = advantage == 0.0 ? 0.5 * (ratio + clipped) : (advantage > 0.0) == (ratio < clipped) ? ratio : clipped;
    store_parts(i, share * factor * advantage);
    store_slopes(i, factor == ratio || is_nan(ratio) ? share * ratio * advantage : 0.0);
    store_advantage_slopes(i, share * factor);
}
