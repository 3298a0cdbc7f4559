// The scale stays where Vulkan bounds the error of a division by it, so a run of overflows cannot make it zero.
const float LEAST = exp2(-126.0), MOST = exp2(126.0);

void kernel(uint group, uint lane) {
    if (load_skip(0u) != 0u) return;
    bool overflow = load_overflow(0u) != 0u;
    uint good_steps = load_good_steps(0u) + 1u;
    bool grows = good_steps >= args.growth_interval;
    float factor = overflow ? args.backoff_factor : grows ? args.growth_factor : 1.0;
    store_scale(0u, clamp(factor * load_scale(0u), LEAST, MOST));
    store_good_steps(0u, overflow || grows ? 0u : good_steps);
}
