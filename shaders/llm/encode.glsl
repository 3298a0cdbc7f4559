// Packs 32 values as ggml's reference quantisers do, bit for bit. formats.glsl says how the bytes lie.
// The kernel defines `float value(uint i)` for i below 32.
#include "math.glsl"

float value(uint i);

// Rounded to nearest, which Vulkan's division need not be. The remainder is exact, from halves of 12 bits.
float divided(float a, float b) {
    if (b == 0.0) return 0.0;
    precise vec2 whole = vec2(a / b, b), high = uintBitsToFloat(floatBitsToUint(whole) & 0xfffff000u), low = whole - high;
    precise float quotient = whole.x + (a - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y) / b;
    return quotient;
}

// Halves go away from zero.
uint nearest_byte(float x) {
    precise float whole = trunc(x), rounded = whole + trunc(2.0 * (x - whole));
    return uint(int(clamp(rounded, -127.0, 127.0))) & 0xffu;
}

float iq4_level(uint nibble) { return float(int(load_codebook(nibble) << 24) >> 24); }

uint nearest_iq4(float x) {
    uint below = 0u;
    UNROLLED(bit, 4u) if (iq4_level(below + (8u >> bit)) <= x) below += 8u >> bit;
    return below == 15u || x - iq4_level(below) < iq4_level(min(below + 1u, 15u)) - x ? below : below + 1u;
}

// Block `unit` of a row in a format with blocks of 32.
void encode_block(uint row, uint unit) {
    const bool BYTES = FORMAT == FORMAT_Q8_0 || FORMAT == FORMAT_Q8_1, SHIFTED = FORMAT == FORMAT_Q4_1 || FORMAT == FORMAT_Q5_1;
    const uint TOP = FORMAT == FORMAT_Q5_0 || FORMAT == FORMAT_Q5_1 ? 31u : 15u;
    float least = value(0u), most = least, peak = least;
    ROLLED(i, 32u) {
        float x = value(i);
        least = min(least, x);
        most = max(most, x);
        if (abs(x) > abs(peak) || is_nan(x)) peak = x;
    }
    precise float scale = BYTES ? divided(abs(peak), 127.0)
        : SHIFTED ? divided(most - least, float(TOP))
        : FORMAT == FORMAT_IQ4_NL ? divided(peak, -127.0) : peak * (-2.0 / float(TOP + 1u));
    // Only the scale can carry a NaN or an infinity on.
    if (!is_finite(peak)) scale = NAN;
    precise float inverse = divided(1.0, scale), fit = 0.0, weight = 0.0;

    uvec4 words[2] = uvec4[](uvec4(0u), uvec4(0u));
    uint fifths = 0u;
    int sum = 0;
    UNROLLED(part, 2u) UNROLLED(w, 4u) ROLLED(c, 4u) {
        uint i = 16u * part + 4u * w + c, level;
        precise float x = value(i), steps = (SHIFTED ? x - least : x) * inverse;
        if (BYTES) {
            level = nearest_byte(steps);
            sum += int(level << 24) >> 24;
            words[part][w] |= level << 8u * c;
            continue;
        }
        if (FORMAT == FORMAT_IQ4_NL) {
            // The scale is fitted again by least squares, with each value weighted by its square.
            level = nearest_iq4(steps);
            fit += x * x * iq4_level(level) * x;
            weight += x * x * iq4_level(level) * iq4_level(level);
        } else {
            precise float raised = steps + (SHIFTED ? 0.5 : float(TOP) / 2.0 + 1.0);
            level = min(uint(max(raised, 0.0)), TOP);
        }
        fifths |= level >> 4 << i;
        words[0][w] |= (level & 15u) << 8u * c + 4u * part;
    }
    if (FORMAT == FORMAT_IQ4_NL && is_finite(peak)) scale = divided(fit, weight);

    uint block = row * (args.pieces / 2u) + unit, rest = block * REST_WORDS;
    UNROLLED(part, BYTES ? 2u : 1u) store16_body(block * BODY_WORDS + 8u * part, words[part]);
    store_rest(rest, encode_f16(scale));
    if (SHIFTED || FORMAT == FORMAT_Q8_1) store_rest(rest + 1u, encode_f16(SHIFTED ? least : float(sum) * scale));
    if (TOP == 31u) UNROLLED(i, 2u) store_rest(rest + REST_WORDS - 2u + i, fifths >> 16u * i);
}

// Piece `index` of a row in a format without blocks, from 16 values. `peak` is the row's greatest magnitude.
void encode_piece(uint row, uint index, float peak) {
    const uint BITS = FORMAT == FORMAT_F32 ? 32u : FORMAT == FORMAT_INT8 ? 8u : 16u;
    float scale = is_finite(peak) ? divided(peak, 127.0) : NAN, inverse = divided(1.0, scale);
    UNROLLED(vector, BITS / 8u) {
        uvec4 words = uvec4(0u);
        UNROLLED(w, 4u) UNROLLED(c, 32u / BITS) {
            float x = value((4u * vector + w) * (32u / BITS) + c);
            uint bits = FORMAT == FORMAT_F32 ? floatBitsToUint(x)
                : FORMAT == FORMAT_F16 ? encode_f16(x)
                : FORMAT == FORMAT_BF16 ? encode_bf16(x) : nearest_byte(x * inverse);
            words[w] |= bits << BITS * c;
        }
        store16_body((row * args.pieces + index) * BODY_WORDS + 8u * vector, words);
    }
    if (FORMAT == FORMAT_INT8 && index == 0u) UNROLLED(i, 2u) store_rest(2u * row + i, floatBitsToUint(scale) >> 16u * i);
}

// The BLOCK pieces that start at piece BLOCK · `unit`.
void encode(uint row, uint unit, float peak) {
    if (BLOCK == 1u) encode_piece(row, unit, peak); else encode_block(row, unit);
}
