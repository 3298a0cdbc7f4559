#include "sequence/mamba3_column.glsl"

void kernel(uint group, uint lane) {
    uint item = group * WORKGROUP + lane;
    if (item >= args.batch * args.heads * args.chunks * args.lines) return;
    Column c = column_of(item);
    float before = 0.0, since = 0.0;
    for (uint begin = 0u; begin < args.lines; begin += RUN) {
        float steps[RUN], scores[RUN];
        UNROLLED(j, RUN) {
            steps[j] = decay_step(c, begin + j);
            scores[j] = is_reached(c, begin + j) ? load_scores(c.top + (begin + j) * args.lines) : 0.0;
        }
        UNROLLED(j, RUN) {
            uint line = begin + j;
            if (is_later(c, line)) since += steps[j]; else before += steps[j];
            float weight = scores[j] * (is_later(c, line) ? c.later * exp(since) : c.own) + (line == c.line ? c.skip : 0.0);
            if (line < args.lines) store_weights(c.top + line * args.lines, weight);
        }
    }
    store_reach(item, exp(before));
    store_share(item, c.later * exp(since));
}
