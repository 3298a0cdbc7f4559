// Flash-Decoding (Dao et al., 2023): the keys of a packed cache are split among workgroups, each with its own online
// softmax, and decode_attention_merge.comp joins the splits. Scores are in units of log2.
//
// A workgroup owns one split for TOGETHER query heads that share their keys. A team of TEAM lanes takes one key at a
// time, 16 elements to a lane, and keeps its own maximum, sum and result until the end.
#include "llm/formats.glsl"
#include "llm/kv_slots.glsl"
#include "reduce.glsl"

const uint TEAMS = WORKGROUP / TEAM;
const float INITIAL_MAX = -1e30, MASKED = -3e38;
shared vec4 merged[4u * WORKGROUP];

void kernel(uint group, uint lane) {
    uint split = group % args.splits, first = group / args.splits * TOGETHER, head = first % args.heads;
    uint token = first / args.heads % args.tokens, sequence = first / args.heads / args.tokens;
    uint team = lane / TEAM, index = min(lane % TEAM, args.pieces - 1u);
    mat4 q[TOGETHER], y[TOGETHER];
    float row_max[TOGETHER], row_sum[TOGETHER];
    UNROLLED(h, TOGETHER) {
        UNROLLED(i, 4u) {
            uint column = 16u * (lane % TEAM) + 4u * i;
            q[h][i] = load4_q((first + h) * args.size + column, int(args.size - column)) * (CAPPED ? args.scale / args.soft_cap : args.scale * LOG2E);
        }
        y[h] = mat4(0.0);
        // A sink is a score whose value is zero, which one team of one split counts.
        bool has_sink = HAS_SINKS && split == 0u && team == 0u;
        row_max[h] = has_sink ? load_sinks(head + h) * LOG2E : INITIAL_MAX;
        row_sum[h] = has_sink ? 1.0 : 0.0;
    }

    // The queries are the last tokens, and each sees a window of keys that ends with its own.
    uint cached = length_of(sequence);
    uint seen = is_idle(cached) ? 0u : uint(max(int(min(cached + args.ahead, args.capacity) + token + 1u - args.tokens), 0));
    uint visible = min(seen, args.window), stretch = ceil_div(visible, args.splits);
    uint begin = seen - visible + split * stretch, end = min(begin + stretch, seen);
    uint kv_head = head / (args.heads / args.kv_heads);
    for (uint start = begin; start < end; start += TEAMS * KEYS) {
        Piece keys[KEYS], weighted[KEYS];
        UNROLLED(j, KEYS) {
            // What lies past the end may be anything, so the last key stands in for it.
            uint slot;
            find_slot(sequence, min(start + j * TEAMS + team, end - 1u), slot);
            uint row = slot * 2u * args.kv_heads + kv_head;
            keys[j] = decode(row, index);
            weighted[j] = decode(row + args.kv_heads, index);
        }
        UNROLLED(h, TOGETHER) {
            float scores[KEYS], new_max = row_max[h];
            UNROLLED(j, KEYS) {
                scores[j] = team_sum(dot16(q[h], values(keys[j])), lane, TEAM);
                if (CAPPED) scores[j] = args.soft_cap * LOG2E * safe_tanh(scores[j]);
                if (start + j * TEAMS + team >= end) scores[j] = MASKED;
                new_max = max(new_max, scores[j]);
            }
            float rescale = exp2(row_max[h] - new_max);
            row_max[h] = new_max;
            row_sum[h] *= rescale;
            y[h] *= rescale;
            UNROLLED(j, KEYS) {
                float weight = exp2(scores[j] - new_max);
                row_sum[h] += weight;
                y[h] += weight * values(weighted[j]);
            }
        }
    }

    UNROLLED(h, TOGETHER) {
        float greatest = team_max(row_max[h], lane, WORKGROUP), rescale = exp2(row_max[h] - greatest);
        float sum = team_sum(lane % TEAM == 0u ? row_sum[h] * rescale : 0.0, lane, WORKGROUP);
        y[h] *= rescale;
#if HAS_SUBGROUPS
        [[unroll]] for (uint step = TEAM; step < SUBGROUP; step *= 2u) UNROLLED(i, 4u) y[h][i] += subgroupShuffleXor(y[h][i], step);
        const uint APART = TEAM > SUBGROUP ? TEAM : SUBGROUP;
#else
        const uint APART = TEAM;
#endif
        barrier();
        UNROLLED(i, 4u) merged[i * WORKGROUP + lane] = y[h][i];
        barrier();
        uint row = (first + h) * args.splits + split;
        for (uint quad = lane; 4u * quad < args.size; quad += WORKGROUP) {
            vec4 whole = vec4(0.0);
            for (uint at = quad / 4u; at < WORKGROUP; at += APART) whole += merged[quad % 4u * WORKGROUP + at];
            uint at = row * args.size + 4u * quad;
            if (HAS_PARTIALS) store4_partials(at, int(args.size - 4u * quad), whole);
            else store4_y(at, int(args.size - 4u * quad), sum == 0.0 ? vec4(0.0) : whole / sum);
        }
        if (HAS_PARTIALS && lane < 2u) store_softmax_state(2u * row + lane, lane == 0u ? greatest : sum);
    }
}
