// One pass over the row: each lane keeps its greatest logit so far and rescales its sum to it.
#include "tensor/rows.glsl"

void kernel(uint group, uint lane) {
    find_row(group, lane);
    row_width = min(row_width, args.classes);
    float top = LOWEST, sum = 0.0;
    for (uint start = 0u; count(start) > 0; start += 4u) {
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
    float greatest = team_max(top, lane, LANES);
    float norm = safe_log(team_sum(sum * exp(top - greatest), lane, LANES));
    if (row_place != 0u || row >= args.rows) return;

    uint target = load_targets(row);
    bool counts = !(int(target) == args.ignore_index && (SIGNED || args.ignore_index >= 0));
    counts = counts && (SIGNED ? check_index(int(target), args.classes) : check_index(target, args.classes));
    precise float loss = counts ? norm - (load_logits(row_start + target) - greatest) : 0.0;
    store_losses(row, loss);
    store_losses(args.rows + row, float(counts));
    store_norms(2u * row, greatest);
    store_norms(2u * row + 1u, norm);
}
