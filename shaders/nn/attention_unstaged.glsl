// Attention for a CPU, where a barrier is a switch of coroutines and a load is far dearer than arithmetic.
//
// A lane owns four whole rows of one head: queries, or with OWNS_KEYS keys. It keeps them and their results in
// registers, and walks over the other side a row at a time, so each load serves four scores and lanes share nothing.
// Rows are an array of QUADS matrices: [c][r] is elements 4c to 4c + 3 of row r.
#include "nn/attention_scores.glsl"

const uint QUADS = HEAD / 4u;

uint batch, own_head, own_start, own_heads, own_rows;

// Neighbouring lanes take the same rows of different heads, so that under a causal mask their walks are as long.
bool find_job(uint group, uint lane) {
    own_heads = OWNS_KEYS ? args.kv_heads : args.heads;
    own_rows = OWNS_KEYS ? args.keys : args.queries;
    uint blocks = ceil_div(own_rows, 4u), first = group / blocks * WORKGROUP;
    uint width = min(WORKGROUP, args.batch * own_heads - first), place = group % blocks * WORKGROUP + lane;
    batch = (first + place % width) / own_heads;
    own_head = (first + place % width) % own_heads;
    own_start = place / width * 4u;
    return own_start < own_rows;
}

uvec4 own_four() { return own_start + uvec4(0u, 1u, 2u, 3u); }
uint row_start(uint strides[3], uint head, uint row) { return batch * strides[0] + head * strides[1] + row * strides[2]; }
uint query_index(uint head, uint query) { return (batch * args.heads + head) * args.queries + query; }
uint all_queries() { return args.batch * args.heads * args.queries; }
// The end of the keys that the lane's queries see.
uint seen_keys() { return CAUSAL ? min(min(own_start + 4u, args.queries), args.keys) : args.keys; }

mat4 scaled_rows(mat4 rows, vec4 by) { return mat4(rows[0] * by.x, rows[1] * by.y, rows[2] * by.z, rows[3] * by.w); }

#define LOAD_QUAD(load, start, c) load((start) + 4u * (c), int(args.size - 4u * (c)))

// Each access is a loop in the driver's code, and slow to compile. So the rows pass through one copy of them.
#define LOAD_OWN(rows, load, strides) \
    UNROLLED(c, QUADS) rows[c] = mat4(0.0); \
    ROLLED(r, 4u) { \
        uint start = row_start(strides, own_head, min(own_start + r, own_rows - 1u)); \
        UNROLLED(c, QUADS) rows[c] = mat4(rows[c][1], rows[c][2], rows[c][3], LOAD_QUAD(load, start, c)); \
    }

// Results have their heads side by side.
#define STORE_OWN(store, rows) \
    ROLLED(r, min(4u, own_rows - own_start)) { \
        uint start = ((batch * own_rows + own_start + r) * own_heads + own_head) * args.size; \
        UNROLLED(c, QUADS) { \
            store(start + 4u * c, int(args.size - 4u * c), rows[c][0]); \
            rows[c] = mat4(rows[c][1], rows[c][2], rows[c][3], vec4(0.0)); \
        } \
    }
