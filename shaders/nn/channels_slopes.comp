// One workgroup a group of channels. `share` is how much one element moves the statistics: 0 for running ones.
#include "reduce.glsl"

float weight_of(uint i) { return HAS_WEIGHT ? load_weight(i % args.channels) : 1.0; }

void store_gradient(uint i, float value) {
    if (HAS_GRADIENTS) store_gradients(i, value);
    if (HAS_ROUNDED) store_rounded(i, value);
}

void kernel(uint group, uint lane) {
    uint plane = args.batches * args.channels, start = group * args.members, end = start + args.members;
    float mean = load_moments(start), scale = load_moments(plane + start), first = 0.0, second = 0.0;
    for (uint i = start + lane; i < end; i += WORKGROUP) {
        float dbias = load_sums(i), dweight = load_sums(plane + i) * scale;
        store_gradient(i, dbias);
        store_gradient(plane + i, dweight);
        first += weight_of(i) * dbias;
        second += weight_of(i) * dweight;
    }
    first = team_sum(first, lane, WORKGROUP);
    second = team_sum(second, lane, WORKGROUP);
    for (uint i = start + lane; i < end; i += WORKGROUP) {
        store_map(i, mean);
        store_map(plane + i, scale * weight_of(i));
        store_map(2u * plane + i, args.share == 0.0 ? 0.0 : -args.share * second * scale * scale);
        store_map(3u * plane + i, args.share == 0.0 ? 0.0 : -args.share * first * scale);
    }
}
