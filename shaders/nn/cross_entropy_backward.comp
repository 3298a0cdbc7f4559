// The softmax times the sum of the shares, less each share: without weights or smoothing, softmax − one-hot.
// Each lane loads all its logits before it stores, since the gradient may overwrite them.
#include "math.glsl"
#include "nn/cross_entropy.glsl"

void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u;
    float share = HAS_COUNTED ? 1.0 / load_counted(0u) : 1.0;
    vec4 x[QUADS];
    uvec2 at[QUADS];
    UNROLLED(j, QUADS) {
        uint quad = (group * QUADS + j) * WORKGROUP + lane;
        at[j] = uvec2(quad / row_quads, quad % row_quads * 4u);
        x[j] = load4_logits(at[j].x * args.width + at[j].y, at[j].x < args.rows ? int(args.width - at[j].y) : 0);
    }
    UNROLLED(j, QUADS) {
        uint row = min(at[j].x, args.rows - 1u), column = at[j].y, target = load_targets(row);
        precise vec4 shifted = (x[j] - load_norms(3u * row)) - load_norms(3u * row + 1u);
        vec4 slope = LOGS ? vec4(0.0) : exp(shifted) * (HAS_WEIGHTS ? load_norms(3u * row + 2u) : 1.0);
        float own = (1.0 - args.smoothing) * weight_of(min(target, args.classes - 1u));
        slope -= mix(vec4(0.0), vec4(own), equal(column + uvec4(0, 1, 2, 3), uvec4(target)));
        if (SMOOTH) slope -= smoothed_shares(column);
        slope *= load_dy(row * args.dy_stride) * share;
        bool counts = target < args.classes && int(target) != args.ignore_index && (!HAS_MASK || load_mask(row) != 0u);
        slope = mix(vec4(0.0), slope, first(counts ? int(args.classes - column) : 0));
        store4_gradient(row * args.width + column, at[j].x < args.rows ? int(args.width - column) : 0, slope);
    }
}
