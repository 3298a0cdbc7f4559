// How elements are stored: pointer types, and conversions that need no half or 64-bit arithmetic.

#define VK_ARRAYS(ro, rw, unit, bytes) \
    layout(buffer_reference, std430, buffer_reference_align = bytes) readonly buffer ro { unit at[]; }; \
    layout(buffer_reference, std430, buffer_reference_align = bytes) buffer rw { unit at[]; };
VK_ARRAYS(vk_Ro1, vk_Rw1, uint8_t, 1)
VK_ARRAYS(vk_Ro2, vk_Rw2, uint16_t, 2)
VK_ARRAYS(vk_Ro4, vk_Rw4, uint, 4)
VK_ARRAYS(vk_Ro8, vk_Rw8, uvec2, 8)
VK_ARRAYS(vk_Ro16, vk_Rw16, uvec4, 16)
layout(buffer_reference, std430, buffer_reference_align = 4) buffer vk_RwInt { int at[]; };

uvec2 vk_element_address(uvec2 base, uint i, const uint bytes) {
    uvec2 offset;
    umulExtended(i, bytes, offset.y, offset.x);
    uint carry, low = uaddCarry(base.x, offset.x, carry);
    return uvec2(low, base.y + offset.y + carry);
}

#define UNROLLED(i, count) [[unroll]] for (uint i = 0u; i < (count); ++i)
// A driver may refuse to unroll a large body, and an array that it indexes then leaves the registers: a product
// becomes ten times slower. So a large body stays ROLLED, and reaches the array in a small one through PICK.
#define ROLLED(i, count) [[dont_unroll]] for (uint i = 0u; i < (count); ++i)
#define PICK(i, wanted, count) UNROLLED(i, count) if (i == (wanted))
uint ceil_div(uint a, uint b) { return a / b + uint(a % b != 0u); }

#define decode_b8(bits) (bits)
#define decode_b16(bits) (bits)
#define decode_b32(bits) (bits)
#define decode_bool(bits) (bits)
#define decode_i32(bits) int(bits)
#define decode_f32(bits) uintBitsToFloat(bits)
float decode_bf16(uint bits) { return uintBitsToFloat(bits << 16); }
float decode_f16(uint bits) { return unpackHalf2x16(bits).x; }

#define encode_b8(v) ((v) & 0xffu)
#define encode_b16(v) ((v) & 0xffffu)
#define encode_b32(v) (v)
#define encode_bool(v) min(v, 1u)
#define encode_i32(v) uint(v)
#define encode_f32(v) floatBitsToUint(v)

// Pairs of halves, rounded to nearest even.
uint vk_exact_pair_bf16(vec2 v) {
    uvec2 bits = floatBitsToUint(v), rounded = bits + 0x7fffu + (bits >> 16 & 1u);
    bits = mix(rounded, uvec2(0x7fff0000u), greaterThan(bits << 1, uvec2(0xff000000u)));
    return bits.x >> 16 | bits.y & 0xffff0000u;
}

// packHalf2x16 may round either way and flush subnormals.
uint vk_exact_pair_f16(vec2 v) {
    uvec2 bits = floatBitsToUint(v), size = bits & 0x7fffffffu;
    uvec2 normal = min((size - (112u << 23) + 0xfffu + (size >> 13 & 1u)) >> 13, 0x7c00u);
    uvec2 subnormal = uvec2(roundEven(min(abs(v), 1.0) * 16777216.0));
    uvec2 finite = mix(normal, subnormal, lessThan(size, uvec2(113u << 23)));
    bits = mix(finite, uvec2(0x7e00u), greaterThan(size, uvec2(0x7f800000u))) | bits >> 16 & 0x8000u;
    return bits.x | bits.y << 16;
}

// Those would take most of a GEMM's epilogue, so the matrix tiers store their sums by quicker ways.
#if VK_MATRICES
// The same sum in floats, which keep a NaN by themselves and leave the integer units to the addresses. It may flush
// subnormals, as the products before it may.
uint vk_pair_bf16(vec2 v) {
    uvec2 bits = floatBitsToUint(v);
    // The power of two below each, and that with the last bit that stays. In units of the last place, the second
    // adds 128 and that bit.
    vec2 power = uintBitsToFloat(bits & 0xff800000u), with_last_bit = uintBitsToFloat(bits & 0xff810000u);
    precise vec2 sum = fma(with_last_bit, vec2(128.0 / 8388608.0), fma(power, vec2((32767.0 - 128.0) / 8388608.0), v));
    return floatBitsToUint(sum.x) >> 16 | floatBitsToUint(sum.y) & 0xffff0000u;
}

// Where packHalf2x16 is exact, it replaces these calls: see `pack_halves_natively` in src/vulkan/spirv.rs.
uint vk_pair_f16(const vec2 v) { return vk_exact_pair_f16(v); }
#else
#define vk_pair_bf16 vk_exact_pair_bf16
#define vk_pair_f16 vk_exact_pair_f16
#endif

uint encode_bf16(float v) { return vk_pair_bf16(vec2(v, 0.0)); }
uint encode_f16(float v) { return vk_pair_f16(vec2(v, 0.0)); }
// For a value that is decoded again, or has to get the same bits on every tier.
uint encode_exact_bf16(float v) { return vk_exact_pair_bf16(vec2(v, 0.0)); }
uint encode_exact_f16(float v) { return vk_exact_pair_f16(vec2(v, 0.0)); }

uvec4 unpack_b8(uint bits) { return uvec4(bits) >> uvec4(0, 8, 16, 24) & 0xffu; }
uvec4 unpack_b16(uvec2 bits) { return bits.xxyy >> uvec4(0, 16, 0, 16) & 0xffffu; }
#define unpack_b32(bits) (bits)
#define unpack_bool(bits) unpack_b8(bits)
#define unpack_i32(bits) ivec4(bits)
#define unpack_f32(bits) uintBitsToFloat(bits)
vec4 unpack_f16(uvec2 bits) { return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y)); }
vec4 unpack_bf16(uvec2 bits) {
    return uintBitsToFloat(uvec4(bits.x << 16, bits.x & 0xffff0000u, bits.y << 16, bits.y & 0xffff0000u));
}

uint pack_b8(uvec4 v) { v &= 0xffu; return v.x | v.y << 8 | v.z << 16 | v.w << 24; }
uvec2 pack_b16(uvec4 v) { return v.xz & 0xffffu | v.yw << 16; }
#define pack_b32(v) (v)
#define pack_bool(v) pack_b8(min(v, 1u))
#define pack_i32(v) uvec4(v)
#define pack_f32(v) floatBitsToUint(v)
uvec2 pack_f16(vec4 v) { return uvec2(vk_pair_f16(v.xy), vk_pair_f16(v.zw)); }
uvec2 pack_bf16(vec4 v) { return uvec2(vk_pair_bf16(v.xy), vk_pair_bf16(v.zw)); }
