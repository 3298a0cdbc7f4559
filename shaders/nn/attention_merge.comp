// Joins the splits of attention_split.comp: O = Σ exp(mᵢ − m)·Oᵢ / Σ exp(mᵢ − m)·lᵢ. A lane owns one quad of a query's result.
#include "math.glsl"

void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.size, 4u), row = (group * WORKGROUP + lane) / quads, column = (group * WORKGROUP + lane) % quads * 4u;
    uint rows = args.batch * args.heads * args.queries, first = row * args.splits;
    if (row >= rows) return;
    int count = int(args.size - column);
    float row_max = LOWEST, row_sum = 0.0;
    for (uint i = 0u; i < args.splits; i += 4u) UNROLLED(j, 4u) {
        row_max = max(row_max, load_softmax_state(2u * (first + min(i + j, args.splits - 1u))));
    }
    vec4 o = vec4(0.0);
    for (uint i = 0u; i < args.splits; i += 4u) UNROLLED(j, 4u) {
        uint place = first + min(i + j, args.splits - 1u);
        float rescale = exp2(load_softmax_state(2u * place) - row_max), sum = load_softmax_state(2u * place + 1u);
        vec4 part = load4_partials(place * args.size + column, count);
        row_sum += i + j < args.splits ? rescale * sum : 0.0;
        o += i + j < args.splits ? rescale * part : vec4(0.0);
    }
    uint batch = row / args.queries / args.heads, head = row / args.queries % args.heads, query = row % args.queries;
    store4_y(((batch * args.queries + query) * args.heads + head) * args.size + column, count, row_sum == 0.0 ? vec4(0.0) : o / row_sum);
    if (column == 0u) {
        store_log_sum_exp(row, row_sum == 0.0 ? 0.0 : row_max + log2(row_sum));
        store_log_sum_exp(rows + row, 0.0);
    }
}
