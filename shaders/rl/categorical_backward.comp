#include "rl/categorical.glsl"

void kernel(uint group, uint lane) {
    uint row = group * WORKGROUP + lane, start = row * args.choices;
    if (row >= args.rows) return;
    Softmax softmax = softmax_of(start);
    uint action = uint(load_actions(row));
    float dlog_prob = HAS_DLOG_PROB && action < args.choices ? load_dlog_prob(row) : 0.0;
    float dentropy = HAS_DENTROPY ? load_dentropy(row) : 0.0;
    for (uint i = 0u; i < args.choices; ++i) {
        float log_prob = load_logits(start + i) - softmax.greatest - softmax.log_total, chance = exp(log_prob);
        store_dlogits(start + i, dlog_prob * (float(i == action) - chance) - dentropy * weighed(log_prob + softmax.entropy, chance));
    }
}
