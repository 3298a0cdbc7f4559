// Flash-Decoding (Dao et al., 2023): the keys of a packed cache are split among workgroups, each with its own online
// softmax, and decode_attention_merge.comp joins the splits. Scores are in units of log2.
//
// A workgroup owns one split for TOGETHER query heads that share their keys. A team of TEAM lanes takes one key at a
// time, 16 elements to a lane, and keeps its own maximum, sum and result until the end.
//
// With k and v there is one token, which is not in the cache yet. The last split takes it from there, and of the workgroups
// that share it, the first stores it.
#include "llm/formats.glsl"
#include "llm/kv_slots.glsl"
#include "reduce.glsl"
#include "llm/new_token.glsl"

const uint TEAMS = WORKGROUP / TEAM;
const float INITIAL_MAX = -1e30, MASKED = -3e38;
shared vec4 merged[4u * WORKGROUP];

mat4 q[TOGETHER], y[TOGETHER];
float row_max[TOGETHER], row_sum[TOGETHER];

// The online softmax's step. Each team has `count` keys, TEAMS apart, of which the workgroup's first `live` are real.
void absorb(Piece keys[KEYS], Piece weighted[KEYS], const uint count, uint live, uint lane) {
    UNROLLED(h, TOGETHER) {
        float scores[KEYS], new_max = row_max[h];
        UNROLLED(j, count) {
            scores[j] = team_sum(dot16(q[h], values(keys[j])), lane, TEAM);
            if (CAPPED) scores[j] = args.soft_cap * LOG2E * safe_tanh(scores[j]);
            if (j * TEAMS + lane / TEAM >= live) scores[j] = MASKED;
            new_max = max(new_max, scores[j]);
        }
        float rescale = exp2(row_max[h] - new_max);
        row_max[h] = new_max;
        row_sum[h] *= rescale;
        y[h] *= rescale;
        UNROLLED(j, count) {
            float weight = exp2(scores[j] - new_max);
            row_sum[h] += weight;
            y[h] += weight * values(weighted[j]);
        }
    }
}

void kernel(uint group, uint lane) {
    uint split = group % args.splits, first = group / args.splits * TOGETHER, head = first % args.heads;
    uint token = first / args.heads % args.tokens, sequence = first / args.heads / args.tokens;
    uint team = lane / TEAM, index = min(lane % TEAM, args.pieces - 1u);
    uint cached = length_of(sequence), sharing = args.heads / args.kv_heads, kv_head = head / sharing;
    starts.x = sequence * args.q_strides[0] + head * args.q_strides[1] + token * args.q_strides[2];
    starts.yz = sequence * uvec2(args.k_strides[0], args.v_strides[0]) + kv_head * uvec2(args.k_strides[1], args.v_strides[1]);
    if (HAS_K) turn_heads(lane, cached);
    UNROLLED(h, TOGETHER) {
        if (HAS_K) q[h] = new_head(h, lane);
        else UNROLLED(i, 4u) {
            uint column = 16u * (lane % TEAM) + 4u * i;
            q[h][i] = load4_q(starts.x + h * args.q_strides[1] + column, int(args.size - column));
        }
        q[h] *= CAPPED ? args.scale / args.soft_cap : args.scale * LOG2E;
        y[h] = mat4(0.0);
        // A sink is a score whose value is zero, which one team of one split counts.
        bool has_sink = HAS_SINKS && split == 0u && team == 0u;
        row_max[h] = has_sink ? load_sinks(head + h) * LOG2E : INITIAL_MAX;
        row_sum[h] = has_sink ? 1.0 : 0.0;
    }

    // The queries are the last tokens, and each sees a window of keys that ends with its own.
    uint seen = is_idle(cached) ? 0u : uint(max(int(min(cached + args.ahead, args.capacity) + token + 1u - args.tokens), 0));
    uint oldest = seen - min(seen, args.window), stored = HAS_K ? max(seen, 1u) - 1u : seen;
    uint stretch = ceil_div(stored - oldest, args.splits), begin = oldest + split * stretch, end = min(begin + stretch, stored);
    Piece keys[KEYS], weighted[KEYS];
    for (uint start = begin; start < end; start += TEAMS * KEYS) {
        UNROLLED(j, KEYS) {
            // What lies past the end may be anything, so the last key stands in for it.
            uint slot;
            find_slot(sequence, min(start + j * TEAMS + team, end - 1u), slot);
            uint row = slot * 2u * args.kv_heads + kv_head;
            keys[j] = decode(row, index);
            weighted[j] = decode(row + args.kv_heads, index);
        }
        absorb(keys, weighted, KEYS, end - start, lane);
    }
    if (HAS_K && split == args.splits - 1u && !is_idle(cached)) {
        keys[0] = encoded(new_head(KEY, lane));
        weighted[0] = encoded(new_head(VALUE, lane));
        absorb(keys, weighted, 1u, 1u, lane);
        uint slot;
        if (head % sharing == 0u && lane < args.pieces && check_index(cached, args.capacity) && find_slot(sequence, cached, slot)) {
            store_piece(slot * 2u * args.kv_heads + kv_head, lane, keys[0]);
            store_piece((slot * 2u + 1u) * args.kv_heads + kv_head, lane, weighted[0]);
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
