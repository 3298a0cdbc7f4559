// A workgroup takes one head of one new token: keys and values go into the cache, and queries to `turned`.
// Those with a gain are RMS-normalised, and keys and queries then pass through the rotary embedding, if there is a table.
#include "llm/encode.glsl"
#include "llm/kv_slots.glsl"
#include "nn/rope_angle.glsl"
#include "reduce.glsl"

shared float head[512];
uint column;

float value(uint i) { return head[column + i]; }

// Heads count the keys, then the values, then the queries.
float element(uint sequence, uint token, uint own, uint i) {
    if (own < args.kv_heads) return load_k(sequence * args.k_strides[0] + own * args.k_strides[1] + token * args.k_strides[2] + i);
    own -= args.kv_heads;
    if (own < args.kv_heads) return load_v(sequence * args.v_strides[0] + own * args.v_strides[1] + token * args.v_strides[2] + i);
    own -= args.kv_heads;
    return load_q(sequence * args.q_strides[0] + own * args.q_strides[1] + token * args.q_strides[2] + i);
}

float gain(bool is_query, uint i) {
    if (is_query) return HAS_Q_GAIN ? load_q_gain(i) : 1.0;
    return HAS_K_GAIN ? load_k_gain(i) : 1.0;
}

void kernel(uint group, uint lane) {
    uint all = 2u * args.kv_heads + args.heads, own = group % all, token = group / all % args.tokens, sequence = group / all / args.tokens;
    uint cached = length_of(sequence), position = cached + token, slot;
    bool is_value = own - args.kv_heads < args.kv_heads, is_query = own >= 2u * args.kv_heads;
    if (!HAS_K && !is_query) return;
    float norm = 1.0;
    if (is_query ? HAS_Q_GAIN : is_value ? NORMS_VALUES : HAS_K_GAIN) {
        float squares = 0.0;
        for (uint i = lane; i < args.size; i += WORKGROUP) squares += square(element(sequence, token, own, i));
        norm = inversesqrt(team_sum(squares, lane, WORKGROUP) / float(args.size) + args.eps);
    }
    for (uint i = lane; i < 16u * args.pieces; i += WORKGROUP) {
        float x = i < args.size ? norm * element(sequence, token, own, i) * (is_value ? 1.0 : gain(is_query, i)) : 0.0;
        if (HAS_TABLE && !is_value && i < 2u * args.pairs) {
            uint pair = HALVES ? i % args.pairs : i / 2u, partner = HALVES ? (i + args.pairs) % (2u * args.pairs) : i ^ 1u;
            vec2 turn = sin_cos_at(position, false, load_table(pair), load_table(args.pairs + pair));
            x = x * turn.y + norm * element(sequence, token, own, partner) * gain(is_query, partner) * (partner > i ? -turn.x : turn.x);
        }
        head[i] = x;
        if (is_query && i < args.size) store_turned((group / all * args.heads + own - 2u * args.kv_heads) * args.size + i, x);
    }
    barrier();
    if (is_query || lane >= args.pieces / BLOCK || is_idle(cached)) return;
    if (!check_index(position, args.capacity) || !find_slot(sequence, position, slot)) return;
    float peak = 0.0;
    if (FORMAT == FORMAT_INT8) for (uint i = 0u; i < args.size; ++i) peak = max_or_nan(peak, abs(head[i]));
    column = 16u * BLOCK * lane;
    encode(slot * 2u * args.kv_heads + own, lane, peak);
}
