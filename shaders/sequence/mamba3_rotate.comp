#include "sequence/mamba3_pairs.glsl"

void kernel(uint group, uint lane) {
    Pair pair = pair_of(group * WORKGROUP + lane);
    if (pair.sequence >= args.batch * args.heads) return;
    bool real = pair.place < args.tokens;
    vec2 turn = real ? turn_of(pair) : vec2(0.0);
    // A phase cannot hold a NaN.
    uint angle = (pair.token * args.angle_heads + pair.head % args.angle_heads) * args.pairs + pair.index;
    if (real && pair.index < args.pairs && is_nan(load_angles(angle))) turn = vec2(NAN);
    for (uint r = 0u; r < args.rank; ++r) {
        uint source = (pair.token * args.rank + r) * args.groups + pair.head / (args.heads / args.groups);
        uvec2 from = source * args.size + pair.columns, bias = (pair.head * args.rank + r) * args.size + pair.columns;
        vec4 both = real ? vec4(load_b(from.x), load_b(from.y), load_c(from.x), load_c(from.y)) : vec4(0.0);
        if (real && HAS_B_BIAS) both.xy += vec2(load_b_bias(bias.x), load_b_bias(bias.y));
        if (real && HAS_C_BIAS) both.zw += vec2(load_c_bias(bias.x), load_c_bias(bias.y));
        both = turned(both, turn);
        uvec2 to = line_of(pair, r);
        UNROLLED(j, 2u) {
            store_keys(to[j], both[j]);
            store_queries(to[j], both[2u + j]);
        }
    }
}
