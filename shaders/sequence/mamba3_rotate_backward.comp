#include "sequence/mamba3_pairs.glsl"

void kernel(uint group, uint lane) {
    Pair pair = pair_of(group * WORKGROUP + lane);
    if (pair.sequence >= args.batch * args.heads || pair.place >= args.tokens) return;
    vec2 back = turn_of(pair) * vec2(-1.0, 1.0);
    float slope = 0.0;
    for (uint r = 0u; r < args.rank; ++r) {
        uvec2 at = line_of(pair, r), to = ((pair.token * args.rank + r) * args.heads + pair.head) * args.size + pair.columns;
        vec4 d = vec4(load_dkeys(at.x), load_dkeys(at.y), load_dqueries(at.x), load_dqueries(at.y));
        if (pair.index < args.pairs) slope += dot(d, vec4(-load_keys(at.y), load_keys(at.x), -load_queries(at.y), load_queries(at.x)));
        d = turned(d, back);
        UNROLLED(j, 2u) {
            store_db(to[j], d[j]);
            store_dc(to[j], d[2u + j]);
        }
    }
    if (pair.index < args.pairs) store_dphases(pair.phase, slope);
}
