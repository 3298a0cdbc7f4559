// Joins the splits of Flash-Decoding: O = Σ exp(mᵢ − m)·Oᵢ / Σ exp(mᵢ − m)·lᵢ. A lane owns one quad of a head.
#include "math.glsl"

void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.size, 4u), row = (group * WORKGROUP + lane) / quads, column = (group * WORKGROUP + lane) % quads * 4u;
    if (row >= args.rows) return;
    uint first = row * args.splits;
    float row_max = LOWEST, sum = 0.0;
    for (uint i = first; i < first + args.splits; ++i) row_max = max(row_max, load_softmax_state(2u * i));
    vec4 whole = vec4(0.0);
    for (uint i = first; i < first + args.splits; ++i) {
        float rescale = exp2(load_softmax_state(2u * i) - row_max);
        sum += rescale * load_softmax_state(2u * i + 1u);
        whole += rescale * load4_partials(i * args.size + column, int(args.size - column));
    }
    store4_y(row * args.size + column, int(args.size - column), sum == 0.0 ? vec4(0.0) : whole / sum);
}
