// A lane joins one quad of a head's stretches, each weighted by its greatest score.
#include "math.glsl"

void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.size, 4u), row = (group * WORKGROUP + lane) / quads, column = (group * WORKGROUP + lane) % quads * 4u;
    if (row >= args.rows) return;
    uint first = row * args.splits;
    float top = LOWEST, sum = 0.0;
    for (uint i = first; i < first + args.splits; ++i) top = max(top, load_norms(2u * i));
    vec4 whole = vec4(0.0);
    for (uint i = first; i < first + args.splits; ++i) {
        float fade = exp2(load_norms(2u * i) - top);
        sum += fade * load_norms(2u * i + 1u);
        whole += fade * load4_partials(i * args.size + column, int(args.size - column));
    }
    store4_y(row * args.size + column, int(args.size - column), sum == 0.0 ? vec4(0.0) : whole / sum);
}
