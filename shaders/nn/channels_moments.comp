// One workgroup a group of channels. Its strips' deviations are joined as by Chan, Golub and LeVeque.
#include "reduce.glsl"

void kernel(uint group, uint lane) {
    uint plane = args.batches * args.channels, strips = ceil_div(args.rows, args.strip), parts = args.members * strips;
    // The guard of `channels_track` only sets this word, and clearing it here saves a dispatch.
    if (HAS_SKIP && group == 0u && lane == 0u) store_skip(0u, 0u);
    float mean, variance;
    if (HAS_SUMS) {
        float count = max(float(args.rows) * float(args.members), 1.0), sum = 0.0, squares = 0.0;
        float centre = parts > 0u ? load_sums(group * parts) : 0.0;
#define SIZE(i) float(min(args.strip, args.rows - i % strips * args.strip))
        for (uint i = lane; i < parts; i += WORKGROUP) sum += SIZE(i) * (load_sums(group * parts + i) - centre);
        mean = centre + team_sum(sum, lane, WORKGROUP) / count;
        for (uint i = lane; i < parts; i += WORKGROUP) {
            squares += load_sums(plane * strips + group * parts + i) + SIZE(i) * square(load_sums(group * parts + i) - mean);
        }
        squares = max_or_nan(team_sum(squares, lane, WORKGROUP), 0.0);
        variance = squares / count;
        if (HAS_UNBIASED && lane == 0u) store_unbiased(group, squares / (count - 1.0));
    } else {
        mean = load_means(group);
        variance = load_variances(group);
    }
    float scale = safe_rsqrt(variance + args.eps);
    for (uint member = lane; member < args.members; member += WORKGROUP) {
        uint i = group * args.members + member;
        store_moments(i, mean);
        store_moments(plane + i, scale);
        store_moments(2u * plane + i, HAS_WEIGHT ? scale * load_weight(i % args.channels) : scale);
        store_moments(3u * plane + i, HAS_BIAS ? load_bias(i % args.channels) : 0.0);
    }
}
