// One pass over the row: each lane keeps its greatest logit so far and rescales its sum to it.
#include "nn/cross_entropy.glsl"
#include "tensor/rows.glsl"

void kernel(uint group, uint lane) {
    find_row(group, lane);
    row_width = min(row_width, args.classes);
    float top = LOWEST, sum = 0.0;
    for (uint start = 0u; !LOGS && count(start) > 0; start += 4u) {
        vec4 x[4];
        float next = top;
        UNROLLED(j, 4u) x[j] = load4_logits(element(start + j), count(start + j));
        UNROLLED(j, 4u) {
            // A wide load may bring padding along.
            x[j] = mix(vec4(-INFINITY), x[j], first(count(start + j)));
            next = max(next, max4(x[j]));
        }
        sum *= exp(top - next);
        top = next;
        UNROLLED(j, 4u) sum += sum4(exp(x[j] - top));
    }
    float greatest = LOGS ? 0.0 : team_max(top, lane, LANES);
    float norm = LOGS ? 0.0 : safe_log(team_sum(sum * exp(top - greatest), lane, LANES));

    float shared_loss = 0.0, shares = 0.0;
    if (SMOOTH) {
        for (uint j = 0u; count(j) > 0; ++j) {
            vec4 share = smoothed_shares(column(j)), surprise = norm - (load4_logits(element(j), count(j)) - greatest);
            shared_loss += sum4(mix(vec4(0.0), share * surprise, first(count(j))));
            shares += sum4(mix(vec4(0.0), share, first(count(j))));
        }
        shared_loss = team_sum(shared_loss, lane, LANES);
        shares = team_sum(shares, lane, LANES);
    }
    if (row_place != 0u || row >= args.rows) return;

    uint target = load_targets(row);
    bool counts = !(int(target) == args.ignore_index && (SIGNED || args.ignore_index >= 0));
    counts = counts && (!HAS_MASK || load_mask(row) != 0u);
    counts = counts && (SIGNED ? check_index(int(target), args.classes) : check_index(target, args.classes));
    float weight = counts ? weight_of(target) : 0.0, own = (1.0 - args.smoothing) * weight;
    precise float loss = counts ? own * (norm - (load_logits(row_start + target) - greatest)) + shared_loss : 0.0;
    store_losses(row, loss);
    store_losses(args.rows + row, weight);
    store_norms(3u * row, greatest);
    store_norms(3u * row + 1u, norm);
    store_norms(3u * row + 2u, own + shares);
}
