// Top-k, top-p and min-p each keep a prefix of the sorted logits, and the Gumbel-max trick draws from what is left. The
// noise depends only on the seed, the position and the token, so a row's draw does not depend on its place or its neighbours.
//
// A workgroup owns a row, and each lane a stretch of its candidates.
#include "philox.glsl"
#include "reduce.glsl"

shared float stretch_sums[WORKGROUP];

void kernel(uint row, uint lane) {
    float temperature = load_shares(3u * row), top_p = load_shares(3u * row + 1u), min_p = load_shares(3u * row + 2u);
    uint first = row * args.candidates, count = min(load_counters(4u * row), args.candidates), position = load_counters(4u * row + 3u);
    uvec2 seed = uvec2(load_counters(4u * row + 1u), load_counters(4u * row + 2u));
    uint stretch = ceil_div(count, WORKGROUP), start = min(lane * stretch, count), end = min(start + stretch, count);
    // A NaN is sorted first.
    float greatest = load_logits(first), sharpness = 1.0 / max(temperature, 1e-30);

    float sum = 0.0;
    for (uint i = start; i < end; ++i) sum += exp((load_logits(first + i) - greatest) * sharpness);
    stretch_sums[lane] = sum;
    barrier();
    float before = 0.0, total = 0.0;
    for (uint other = 0u; other < WORKGROUP; ++other) {
        if (other == lane) before = total;
        total += stretch_sums[other];
    }

    float best = LOWEST;
    uint winner = 0u;
    for (uint i = start; i < end; ++i) {
        float log_weight = (load_logits(first + i) - greatest) * sharpness, weight = exp(log_weight);
        if (i > 0u && (top_p < 1.0 && before >= top_p * total || weight < min_p)) break;
        before += weight;
        uint word = philox(uvec4(uint(load_tokens(first + i)), position, 0u, 0u), seed).x;
        float exponential = -log1p(-(float(word >> 9) + 0.5) / 8388608.0), score = log_weight - log(exponential);
        if (score > best) {
            best = score;
            winner = i;
        }
    }
    // Of equal scores, the earliest wins.
    bool is_best = best == team_max(best, lane, WORKGROUP);
    float earliest = -team_max(is_best ? -float(winner) : LOWEST, lane, WORKGROUP);
    if (lane == 0u) store_drawn(row, is_finite(greatest) ? load_tokens(first + min(uint(earliest), args.candidates - 1u)) : -1);
}
