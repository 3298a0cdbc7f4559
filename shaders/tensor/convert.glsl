// Conversions between the element types FROM and TO, on their bits.
#include "math.glsl"

bool holds_floats(uint kind) { return kind == KIND_F32 || kind == KIND_F16 || kind == KIND_BF16; }

// Subnormals are scaled by hand, since unpackHalf2x16 may flush them.
float exact_f16(uint bits) {
    return (bits & 0x7c00u) != 0u ? decode_f16(bits) : copy_sign(float(bits & 0x3ffu) / 16777216.0, decode_bf16(bits));
}

// Converting a float that does not fit is undefined.
uint truncated(float value) {
    if (is_nan(value)) return 0u;
    if (TO == KIND_U32) return value >= 4294967296.0 ? 0xffffffffu : uint(max(value, 0.0));
    return value >= 2147483648.0 ? 0x7fffffffu : uint(int(max(value, -2147483648.0)));
}

uint convert(uint bits) {
    if (FROM == TO) return bits;
    if (TO == KIND_BOOL) return uint((FROM == KIND_F32 ? bits << 1 : holds_floats(FROM) ? bits << 17 : bits) != 0u);
    if (FROM == KIND_I8) bits = (bits ^ 0x80u) - 0x80u;
    if (!holds_floats(FROM) && !holds_floats(TO)) return bits;

    float value = FROM == KIND_F32 ? decode_f32(bits)
        : FROM == KIND_F16         ? exact_f16(bits)
        : FROM == KIND_BF16        ? decode_bf16(bits)
        : FROM == KIND_U32         ? float(bits)
                                   : float(int(bits));
    return TO == KIND_F32 ? encode_f32(value)
        : TO == KIND_F16  ? encode_exact_f16(value)
        : TO == KIND_BF16 ? encode_exact_bf16(value)
                          : truncated(value);
}
