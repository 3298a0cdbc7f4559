// The scores of a chunk of queries in memory: [batch, heads, queries, columns]. Columns past the keys are padding.
#include "nn/attention_scores.glsl"

struct Row {
    // Where it starts among the scores, the keys that it sees, and its place in L and D.
    uint start, seen, query;
};

uint all_rows() { return args.batch * args.heads * args.queries; }

Row find_row(uint index) {
    uint query = index % args.queries, head = index / args.queries;
    uint seen = CAUSAL ? min(args.first_query + query + 1u, args.keys) : args.keys;
    uint place = head / args.heads * args.query_strides[1] + head % args.heads * args.query_strides[2] + query;
    return Row(index * args.columns, seen, place);
}

bvec4 visible(Row row, uint column) { return lessThan(column + uvec4(0u, 1u, 2u, 3u), uvec4(row.seen)); }
