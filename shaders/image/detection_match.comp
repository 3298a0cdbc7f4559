// One workgroup for each image and threshold. The detections take turns, and the lanes share out the true boxes.
#include "reduce.glsl"
#include "image/boxes.glsl"

// An overlap that equals the threshold matches, however the two were rounded.
const float SLACK = 1.0 - 2.4e-7;

void kernel(uint group, uint lane) {
    uint image = group / args.levels, level = group % args.levels, start = image * args.count, truths = image * args.truths;
    float threshold = load_thresholds(level) * SLACK;
    if (level == 0u) for (uint t = lane; t < args.truths; t += WORKGROUP) {
        uint label = load_true_labels(truths + t);
        if (label < args.classes) atomic_add_totals(label, 1u);
    }
    // A bit for each of this lane's true boxes.
    uvec4 taken = uvec4(0u);
    for (uint i = start; i < start + args.count; ++i) {
        uint kind = load_kinds(i);
        float best = -1.0, chosen = -1.0;
        if (kind < args.classes) {
            vec4 corners = load4_boxes(4u * (start + uint(load_order(i))), 4);
            for (uint t = lane, own = 0u; t < args.truths; t += WORKGROUP, ++own) {
                if (load_true_labels(truths + t) != kind || (taken[own / 32u] >> own % 32u & 1u) != 0u) continue;
                vec2 areas = overlap(corners, load4_true_boxes(4u * (truths + t), 4));
                float ratio = areas.x / areas.y;
                if (areas.x > 0.0 && is_finite(ratio) && areas.x >= threshold * areas.y && ratio >= best) {
                    best = ratio;
                    chosen = float(t);
                }
            }
            // Of equal overlaps the last wins, as in pycocotools.
            float greatest = team_max(best, lane, WORKGROUP);
            chosen = team_max(best == greatest ? chosen : -1.0, lane, WORKGROUP);
        }
        if (chosen >= 0.0 && uint(chosen) % WORKGROUP == lane) {
            uint own = uint(chosen) / WORKGROUP;
            taken[own / 32u] |= 1u << own % 32u;
        }
        if (lane == 0u) store_hits(level * args.batch * args.count + i, uint(chosen >= 0.0));
    }
}
