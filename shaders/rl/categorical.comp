#include "philox.glsl"
#include "rl/categorical.glsl"
#include "rl/action.glsl"

// The last possible action takes whatever rounding leaves over.
int drawn_from(uint row, Softmax softmax) {
    if (!is_finite(softmax.greatest)) raise_fault(FAULT_WEIGHT, 0u, floatBitsToUint(softmax.greatest), 0u);
    if (softmax.total == 0.0) raise_fault(FAULT_TOTAL_WEIGHT, 0u, 0u, 0u);
    float left = unit_interval(random_words(load4_draw(0u, 4), row)).x * softmax.total;
    int action = 0;
    for (uint i = 0u; i < args.choices && left >= 0.0; ++i) {
        float weight = exp(load_logits(row * args.choices + i) - softmax.greatest);
        if (weight > 0.0) action = int(i);
        left -= weight;
    }
    return action;
}

void kernel(uint group, uint lane) {
    uint row = group * WORKGROUP + lane, start = row * args.choices;
    if (row >= args.rows) return;
    Softmax softmax = softmax_of(start);
    int action = HAS_ACTIONS ? load_actions(row) : drawn_from(row, softmax);
    bool valid = check_action(action, args.choices);
    store_log_prob(row, valid ? load_logits(start + uint(action)) - softmax.greatest - softmax.log_total : 0.0);
    if (HAS_DRAWN) store_drawn(row, action);
    if (HAS_ENTROPY) store_entropy(row, softmax.entropy);
}
