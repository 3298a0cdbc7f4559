// Attention of few queries (Flash-Decoding; Dao et al., 2023): the keys are split among workgroups, each with its own
// online softmax, and attention_merge.comp joins the splits. Scores are in units of log2.
//
// A workgroup owns one split for ROWS of the queries that share a head of keys. A team of TEAM lanes takes one key at a
// time, 8 elements to a lane, and keeps its own maximum, sum and result until the end.
#include "reduce.glsl"

const uint TEAMS = WORKGROUP / TEAM;
const float INITIAL_MAX = -1e30, MASKED = -3e38;
shared vec4 results[2u * WORKGROUP];

void kernel(uint group, uint lane) {
    uint shared_heads = args.heads / args.kv_heads, rows = shared_heads * args.queries, row_tiles = ceil_div(rows, ROWS);
    uint first_row = group % row_tiles * ROWS, split = group / row_tiles % args.splits, pair = group / row_tiles / args.splits;
    uint batch = pair / args.kv_heads, kv_head = pair % args.kv_heads, team = lane / TEAM;
    uvec2 columns = 4u * (lane % TEAM + uvec2(0u, TEAM));
    ivec2 counts = ivec2(args.size - columns);

    mat2x4 q[ROWS], o[ROWS];
    float row_max[ROWS], row_sum[ROWS];
    uint mask_start[ROWS];
    UNROLLED(r, ROWS) {
        uint row = min(first_row + r, rows - 1u), head = kv_head * shared_heads + row / args.queries, query = row % args.queries;
        uint start = batch * args.q_strides[0] + head * args.q_strides[1] + query * args.q_strides[2];
        UNROLLED(i, 2u) q[r][i] = load4_q(start + columns[i], counts[i]) * (args.scale * LOG2E);
        mask_start[r] = batch * args.mask_strides[0] + head * args.mask_strides[1] + query * args.mask_strides[2];
        o[r] = mat2x4(0.0);
        row_max[r] = INITIAL_MAX;
        row_sum[r] = 0.0;
    }

    uint k_start = batch * args.k_strides[0] + kv_head * args.k_strides[1];
    uint v_start = batch * args.v_strides[0] + kv_head * args.v_strides[1];
    uint end = min((split + 1u) * args.keys_per_split, args.key_count);
    for (uint start = split * args.keys_per_split; start < end; start += TEAMS * KEYS) {
        mat2x4 k[KEYS], v[KEYS];
        UNROLLED(j, KEYS) UNROLLED(i, 2u) {
            uint key = start + j * TEAMS + team;
            k[j][i] = load4_k(k_start + key * args.k_strides[2] + columns[i], key < end ? counts[i] : 0);
            v[j][i] = load4_v(v_start + key * args.v_strides[2] + columns[i], key < end ? counts[i] : 0);
        }
        UNROLLED(r, ROWS) {
            float s[KEYS], new_max = row_max[r];
            UNROLLED(j, KEYS) {
                uint key = start + j * TEAMS + team;
                s[j] = team_sum(dot(q[r][0], k[j][0]) + dot(q[r][1], k[j][1]), lane, TEAM);
                if (key >= end || HAS_MASK && load_mask(mask_start[r] + key * args.mask_strides[3]) == 0u) s[j] = MASKED;
                new_max = max(new_max, s[j]);
            }
            float rescale = exp2(row_max[r] - new_max);
            row_max[r] = new_max;
            row_sum[r] *= rescale;
            o[r] *= rescale;
            UNROLLED(j, KEYS) {
                float p = exp2(s[j] - new_max);
                row_sum[r] += p;
                o[r] += p * v[j];
            }
        }
    }

    UNROLLED(r, ROWS) {
        float greatest = team_max(row_max[r], lane, WORKGROUP), rescale = exp2(row_max[r] - greatest);
        float sum = team_sum(lane % TEAM == 0u ? row_sum[r] * rescale : 0.0, lane, WORKGROUP);
        barrier();
        UNROLLED(i, 2u) results[(2u * team + i) * TEAM + lane % TEAM] = o[r][i] * rescale;
        barrier();
        uint place = (pair * rows + first_row + r) * args.splits + split;
        for (uint quad = lane; 4u * quad < args.size && first_row + r < rows; quad += WORKGROUP) {
            vec4 whole = vec4(0.0);
            for (uint other = 0u; other < TEAMS; ++other) whole += results[2u * other * TEAM + quad];
            store4_partials(place * args.size + 4u * quad, int(args.size - 4u * quad), whole);
        }
        if (lane < 2u && first_row + r < rows) store_softmax_state(2u * place + lane, lane == 0u ? greatest : sum);
    }
}
