// Decodes sixteen neighbouring values, a piece, of a packed row. Every kernel that reads packed data comes here.
//
// A block's bytes lie in two buffers of 16-bit words: those that are read 16 at a time in `body`, and the others, in
// their order, in `rest`. src/ops/llm/format.rs has the cut. Offsets below are in bytes from the start of either part.
#include "math.glsl"

// Value i is scale · (signed byte i of words[0] − MIDDLE) + offset. A plain format has its own bits in the words.
struct Piece {
    uvec4 words[4];
    float scale, offset;
};

const bool PLAIN = FORMAT == FORMAT_F32 || FORMAT == FORMAT_F16 || FORMAT == FORMAT_BF16;
const bool HAS_OFFSET =
    FORMAT == FORMAT_Q4_1 || FORMAT == FORMAT_Q5_1 || FORMAT == FORMAT_Q2_K || FORMAT == FORMAT_Q4_K || FORMAT == FORMAT_Q5_K;
const uint MIDDLE = FORMAT == FORMAT_Q3_K ? 4u : FORMAT == FORMAT_Q4_0 ? 8u : FORMAT == FORMAT_Q5_0 ? 16u
    : FORMAT == FORMAT_Q6_K ? 32u : FORMAT == FORMAT_IQ1_S || FORMAT == FORMAT_IQ1_M ? 9u : 0u;
const uint ONES = 0x01010101u;

uint body_start, rest_start;

uvec4 vector_at(uint at) { return load16_body(body_start + at / 2u); }
uint pair_at(uint at) { return load_body(body_start + at / 2u); }
uint word_at(uint at) { return pair_at(at) | pair_at(at + 2u) << 16; }
uint byte_at(uint at) { return pair_at(at) >> at % 2u * 8u & 0xffu; }
uint nibble_at(uint at, uint i) { return pair_at(at + i / 4u * 2u) >> i % 4u * 4u & 15u; }
uint rest_pair(uint at) { return load_rest(rest_start + at / 2u); }
uint rest_byte(uint at) { return rest_pair(at) >> at % 2u * 8u & 0xffu; }
float rest_half(uint at) { return decode_f16(rest_pair(at)); }

// The same `bits` bits of each byte.
uvec4 field(uvec4 bytes, uint shift, const uint bits) { return bytes >> shift & ((1u << bits) - 1u) * ONES; }
// Sixteen bits, one to a byte.
uvec4 spread(uint bits) { return (uvec4(bits) >> uvec4(0, 4, 8, 12) & 15u) * 0x00204081u & ONES; }
// No byte is zero, so negating one carries nothing into the next.
uvec4 with_signs(uvec4 sizes, uint bits) { return (sizes ^ spread(bits) * 255u) + spread(bits); }
// Two groups of seven signs. The eighth makes the number of negatives even.
uint even_signs(uint a, uint b) {
    uvec2 seven = uvec2(a, b) & 127u, eight = seven | (uvec2(bitCount(seven)) & 1u) << 7;
    return eight.x | eight.y << 8;
}
// Two entries of eight nibbles each.
uvec4 entries(uint a, uint b) { return uvec2(load_codebook(a), load_codebook(b)).xxyy >> uvec4(0, 4, 0, 4) & 15u * ONES; }

Piece levels(uvec4 bytes, float scale, float offset) { return Piece(uvec4[](bytes, bytes, bytes, bytes), scale, offset); }
Piece levels(uvec4 bytes, float scale) { return levels(bytes, scale, 0.0); }

// Formats with blocks of 32: piece j is 0 or 1.
uvec4 nibbles(uint j) { return field(vector_at(0u), 4u * j, 4u); }
Piece q4_0(uint j) { return levels(nibbles(j), rest_half(0u)); }
Piece q4_1(uint j) { return levels(nibbles(j), rest_half(0u), rest_half(2u)); }
Piece q5_0(uint j) { return levels(nibbles(j) | spread(rest_pair(2u + 2u * j)) << 4, rest_half(0u)); }
Piece q5_1(uint j) { return levels(nibbles(j) | spread(rest_pair(4u + 2u * j)) << 4, rest_half(0u), rest_half(2u)); }
Piece q8(uint j) { return levels(vector_at(16u * j), rest_half(0u)); }

// Formats with blocks of 256: j is 0 to 15, and two pieces make a group.
uvec4 crumbs(uint at, uint j) { return field(vector_at(at + j / 8u * 32u + j % 2u * 16u), j % 8u / 2u * 2u, 2u); }
uvec4 top_bits(uint at, uint j) { return field(vector_at(at + j % 2u * 16u), j / 2u, 1u); }

Piece q2_k(uint j) {
    uint factors = byte_at(j);
    return levels(crumbs(16u, j), rest_half(0u) * float(factors & 15u), -rest_half(2u) * float(factors >> 4));
}

Piece q3_k(uint j) {
    uint factor = rest_byte(j % 8u) >> j / 8u * 4u & 15u | (rest_byte(8u + j % 4u) >> j / 4u * 2u & 3u) << 4;
    return levels(crumbs(32u, j) | top_bits(0u, j) << 2, rest_half(12u) * (float(factor) - 32.0));
}

Piece q4_k_or_q5_k(uint j, const bool five) {
    uvec4 head = vector_at(0u);
    uvec3 own = head.yzw >> j % 8u / 2u * 8u;
    vec2 factors = vec2(j < 8u ? own.xy & 63u : uvec2(own.z, own.z >> 4) & 15u | own.xy >> 2 & 48u) * unpackHalf2x16(head.x);
    uvec4 bytes = field(vector_at((five ? 48u : 16u) + j / 4u * 32u + j % 2u * 16u), j % 4u / 2u * 4u, 4u);
    return levels(five ? bytes | top_bits(16u, j) << 4 : bytes, factors.x, -factors.y);
}

Piece q6_k(uint j) {
    uvec4 bytes = field(vector_at(j / 8u * 64u + j % 4u * 16u), j % 8u / 4u * 4u, 4u) | crumbs(128u, j) << 4;
    return levels(bytes, rest_half(0u) * float(int(byte_at(192u + j) << 24) >> 24));
}

// The codes 0, 1 and 2 stand for 8, 25 and 43.
Piece iq2(uint a, uint b, uint signs, uint factor) {
    uvec4 codes = entries(a, b), sizes = 8u * ONES + 17u * codes + (codes >> 1 & ONES);
    return levels(with_signs(sizes, signs), decode_f16(pair_at(0u)) * (float(factor) + 0.5) * 0.25);
}

Piece iq2_xxs(uint j) {
    uint picks = pair_at(2u + j / 2u * 8u + j % 2u * 2u), common_bits = word_at(6u + j / 2u * 8u), signs = common_bits >> j % 2u * 14u;
    return iq2(picks & 0xffu, picks >> 8, even_signs(signs, signs >> 7), common_bits >> 28);
}

Piece iq2_xs(uint j) {
    uint a = pair_at(2u + 4u * j), b = pair_at(4u + 4u * j);
    return iq2(a & 511u, b & 511u, even_signs(a >> 9, b >> 9), nibble_at(66u, j));
}

Piece iq2_s(uint j) {
    uint picks = pair_at(2u + 2u * j), high = nibble_at(66u, j);
    return iq2(picks & 0xffu | (high & 3u) << 8, picks >> 8 | high >> 2 << 8, pair_at(34u + 2u * j), nibble_at(74u, j));
}

Piece iq3(uvec4 picks, uint signs, float factor) {
    uvec4 sizes = uvec4(load_codebook(picks.x), load_codebook(picks.y), load_codebook(picks.z), load_codebook(picks.w));
    return levels(with_signs(sizes, signs), decode_f16(pair_at(0u)) * factor);
}

Piece iq3_xxs(uint j) {
    uint common_bits = word_at(66u + j / 2u * 4u), signs = common_bits >> j % 2u * 14u;
    return iq3(unpack_b8(word_at(2u + 4u * j)), even_signs(signs, signs >> 7), (float(common_bits >> 28) + 0.5) * 0.5);
}

Piece iq3_s(uint j) {
    uvec4 picks = unpack_b8(word_at(2u + 4u * j)) | (uvec4(nibble_at(66u, j)) >> uvec4(0, 1, 2, 3) & 1u) << 8;
    return iq3(picks, pair_at(74u + 2u * j), float(2u * nibble_at(106u, j / 2u) + 1u));
}

// The codes stand for −1, 0 and 1, and each eight move up or `down` by an eighth. So the levels are in eighths.
Piece iq1(uint picks, uvec2 high, uvec2 down, float scale, uint factor) {
    uvec4 codes = entries(picks & 0xffu | (high.x & 7u) << 8, picks >> 8 | (high.y & 7u) << 8);
    return levels(8u * codes + (~down.xxyy & 1u) * (2u * ONES), scale * float(2u * (factor & 7u) + 1u) * 0.125);
}

Piece iq1_s(uint j) {
    uint bits = pair_at(34u + j / 2u * 2u);
    return iq1(pair_at(2u + 2u * j), uvec2(bits, bits >> 3) >> j % 2u * 6u, uvec2(bits >> 15), decode_f16(pair_at(0u)), bits >> 12);
}

Piece iq1_m(uint j) {
    uint scale = 0u;
    UNROLLED(i, 4u) scale |= pair_at(48u + 2u * i) >> 12 << 4u * i;
    uvec2 high = uvec2(byte_at(32u + j)) >> uvec2(0, 4);
    return iq1(pair_at(2u * j), high, high >> 3, decode_f16(scale), pair_at(48u + j / 4u * 2u) >> j % 4u * 3u);
}

// The codebook gives the levels of two nibbles at once, in bytes 0 and 2.
uvec4 iq4_levels(uvec4 bytes, uint j) {
    uvec4 found = uvec4(0u);
    UNROLLED(w, 4u) UNROLLED(c, 2u) {
        uint two = bytes[w] >> 8u * c + 4u * j;
        found[w] |= load_codebook(two & 15u | two >> 12 & 0xf0u) << 8u * c;
    }
    return found;
}

Piece iq4_nl(uint j) { return levels(iq4_levels(vector_at(0u), j), rest_half(0u)); }

Piece iq4_xs(uint j) {
    uint group = j / 2u, factor = rest_pair(4u + group / 4u * 2u) >> group % 4u * 4u & 15u | (rest_pair(2u) >> 2u * group & 3u) << 4;
    return levels(iq4_levels(vector_at(16u * group), j % 2u), rest_half(0u) * (float(factor) - 32.0));
}

// The levels are doubled, so the scale is 2^(exponent − 128).
Piece mxfp4(uint j) {
    uint exponent = rest_byte(0u);
    return levels(iq4_levels(vector_at(0u), j), uintBitsToFloat(exponent < 2u ? 0x00200000u << exponent : exponent - 1u << 23));
}

Piece plain(const uint vectors) {
    Piece piece = levels(uvec4(0u), 1.0);
    UNROLLED(i, vectors) piece.words[i] = vector_at(16u * i);
    return piece;
}

// Piece `index` of a row, which has BLOCK pieces to a block, and BODY_WORDS and REST_WORDS words of each.
Piece decode(uint row, uint index) {
    uint block = row * (args.pieces / BLOCK) + index / BLOCK, j = index % BLOCK;
    body_start = block * BODY_WORDS;
    rest_start = FORMAT == FORMAT_INT8 ? 2u * row : block * REST_WORDS;
    if (PLAIN) return plain(FORMAT == FORMAT_F32 ? 4u : 2u);
    if (FORMAT == FORMAT_INT8) return levels(vector_at(0u), uintBitsToFloat(rest_pair(0u) | rest_pair(2u) << 16));
    if (FORMAT == FORMAT_Q4_0) return q4_0(j);
    if (FORMAT == FORMAT_Q4_1) return q4_1(j);
    if (FORMAT == FORMAT_Q5_0) return q5_0(j);
    if (FORMAT == FORMAT_Q5_1) return q5_1(j);
    if (FORMAT == FORMAT_Q8_0 || FORMAT == FORMAT_Q8_1) return q8(j);
    if (FORMAT == FORMAT_Q2_K) return q2_k(j);
    if (FORMAT == FORMAT_Q3_K) return q3_k(j);
    if (FORMAT == FORMAT_Q4_K || FORMAT == FORMAT_Q5_K) return q4_k_or_q5_k(j, FORMAT == FORMAT_Q5_K);
    if (FORMAT == FORMAT_Q6_K) return q6_k(j);
    if (FORMAT == FORMAT_IQ1_S) return iq1_s(j);
    if (FORMAT == FORMAT_IQ1_M) return iq1_m(j);
    if (FORMAT == FORMAT_IQ2_XXS) return iq2_xxs(j);
    if (FORMAT == FORMAT_IQ2_XS) return iq2_xs(j);
    if (FORMAT == FORMAT_IQ2_S) return iq2_s(j);
    if (FORMAT == FORMAT_IQ3_XXS) return iq3_xxs(j);
    if (FORMAT == FORMAT_IQ3_S) return iq3_s(j);
    if (FORMAT == FORMAT_IQ4_NL) return iq4_nl(j);
    if (FORMAT == FORMAT_MXFP4) return mxfp4(j);
    return iq4_xs(j);
}

vec4 unpack_halves(uvec2 bits, const bool f16) { return f16 ? unpack_f16(bits) : unpack_bf16(bits); }

// A column for each quad of the piece, before its scale and offset.
mat4 unscaled(Piece piece) {
    mat4 quads;
    UNROLLED(i, 4u) {
        uvec4 two = piece.words[i / 2u];
        uvec2 halves = i % 2u == 0u ? two.xy : two.zw;
        // Converting an integer is slow. In the mantissas of 2^23 and 2^15, a word's two low bytes are whole numbers.
        uvec4 placed = uvec2(piece.words[0][i], piece.words[0][i] >> 16).xxyy & uvec2(0xffu, 0xff00u).xyxy;
        precise vec4 bytes = uintBitsToFloat(placed ^ uvec2(0x4b000080u, 0x47008000u).xyxy) - (vec2(8388736.0, 32896.0) + float(MIDDLE)).xyxy;
        quads[i] = !PLAIN ? bytes : FORMAT == FORMAT_F32 ? uintBitsToFloat(piece.words[i]) : unpack_halves(halves, FORMAT == FORMAT_F16);
    }
    return quads;
}

mat4 values(Piece piece) {
    mat4 quads = unscaled(piece);
    return PLAIN ? quads : HAS_OFFSET ? quads * piece.scale + piece.offset : quads * piece.scale;
}

float total(mat4 quads) { return sum4(quads[0] + quads[1] + (quads[2] + quads[3])); }

float dot16(mat4 a, mat4 b) {
    float sum = 0.0;
    UNROLLED(i, 4u) UNROLLED(c, 4u) sum += a[i][c] * b[i][c];
    return sum;
}
