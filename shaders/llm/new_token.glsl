// What kv_cache_write.comp does for a step's one token, inside decode_attention.comp, which saves a dispatch in each layer.
// Heads count the workgroup's TOGETHER queries, then the key, then the value.
#include "nn/rope_angle.glsl"

const uint KEY = TOGETHER, VALUE = TOGETHER + 1u, SPAN = 16u * TEAM;
shared float turned[HAS_K ? (TOGETHER + 2u) * SPAN : 1u];
// Where the first query, the key and the value start.
uvec3 starts;

float element(const uint h, uint i) {
    return h == VALUE ? load_v(starts.z + i) : h == KEY ? load_k(starts.y + i) : load_q(starts.x + h * args.q_strides[1] + i);
}

float gained(const uint h, uint i) {
    return element(h, i) * (h == KEY ? HAS_K_GAIN ? load_k_gain(i) : 1.0 : HAS_Q_GAIN ? load_q_gain(i) : 1.0);
}

// A lane takes one element of every head, so each angle is found once. A norm's factor commutes with the turn, and comes later.
void turn_heads(uint lane, uint position) {
    for (uint i = lane; i < SPAN; i += WORKGROUP) {
        uint own = min(i, args.size - 1u), partner = own;
        vec2 turn = vec2(0.0, 1.0);
        if (HAS_TABLE && i < 2u * args.pairs) {
            uint pair = !HALVES ? i / 2u : i < args.pairs ? i : i - args.pairs;
            partner = !HALVES ? i ^ 1u : i < args.pairs ? i + args.pairs : pair;
            turn = sin_cos_at(position, false, load_table(pair), load_table(args.pairs + pair));
            if (partner > i) turn.x = -turn.x;
        }
        UNROLLED(h, TOGETHER + 2u) {
            float x = h == VALUE ? element(h, own) : gained(h, own) * turn.y + gained(h, partner) * turn.x;
            turned[h * SPAN + i] = i < args.size ? x : 0.0;
        }
    }
    barrier();
}

// The lane's 16 elements of a head. Every lane makes the call.
mat4 new_head(const uint h, uint lane) {
    bool is_normalised = h == VALUE ? NORMS_VALUES : h == KEY ? HAS_K_GAIN : HAS_Q_GAIN;
    mat4 quads;
    float squares = 0.0;
    UNROLLED(e, 16u) {
        uint i = 16u * (lane % TEAM) + e;
        quads[e / 4u][e % 4u] = turned[h * SPAN + i];
        if (is_normalised && i < args.size) squares += square(element(h, i));
    }
    return is_normalised ? quads * inversesqrt(team_sum(squares, lane, TEAM) / float(args.size) + args.eps) : quads;
}

// In the cache's format, which is a plain one.
Piece encoded(mat4 quads) {
    Piece piece = levels(uvec4(0u), 1.0);
    if (FORMAT == FORMAT_F32) UNROLLED(i, 4u) piece.words[i] = floatBitsToUint(quads[i]);
    if (FORMAT == FORMAT_F16) UNROLLED(i, 2u) piece.words[i] = uvec4(pack_f16(quads[2u * i]), pack_f16(quads[2u * i + 1u]));
    if (FORMAT == FORMAT_BF16) UNROLLED(i, 2u) piece.words[i] = uvec4(pack_bf16(quads[2u * i]), pack_bf16(quads[2u * i + 1u]));
    return piece;
}

void store_piece(uint row, uint index, Piece piece) {
    UNROLLED(i, FORMAT == FORMAT_F32 ? 4u : 2u) store16_written((row * args.pieces + index) * BODY_WORDS + 8u * i, piece.words[i]);
}
