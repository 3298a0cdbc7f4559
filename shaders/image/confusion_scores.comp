#include "reduce.glsl"

float count_at(uint target, uint prediction) {
    uint at = 2u * (target * args.classes + prediction);
    return float(load_counts(at)) + 4294967296.0 * float(load_counts(at + 1u));
}

float share(float part, float whole) { return whole == 0.0 ? 0.0 : part / whole; }

void kernel(uint own, uint lane) {
    float targets = 0.0, predictions = 0.0, hits = count_at(own, own);
    for (uint other = lane; other < args.classes; other += WORKGROUP) {
        targets += count_at(own, other);
        predictions += count_at(other, own);
    }
    targets = team_sum(targets, lane, WORKGROUP);
    predictions = team_sum(predictions, lane, WORKGROUP);
    float both = targets + predictions;
    float scores[7] = float[](
        share(hits, both - hits), share(2.0 * hits, both), hits, float(both > 0.0), targets,
        share(hits, predictions), share(hits, targets));
    if (lane < 7u) store_scores(lane * args.classes + own, scores[lane]);
}
