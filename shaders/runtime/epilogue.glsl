// Comes before the source of a kernel whose `program` is an epilogue: each quad that it stores to y goes through the fused
// program. Such a launch is always WIDE.
#include "runtime/program.glsl"

void run_epilogue(uint i, int count, uvec4 bits) {
    program_values[HOSTED] = bits ^ args.zero;
    run_program(quad_at(i, count));
}

void store4_fused(uint i, int count, vec4 y) {
    run_epilogue(i, count, uvec4(T_encode(y.x), T_encode(y.y), T_encode(y.z), T_encode(y.w)));
    if (HAS_Y) store4_y(i, count, y);
}

void store4_fused(uint i, const uint stride, int count, vec4 y) { store4_fused(i, count, y); }

// Of halves.
void store16_fused(uint i, uvec4 bits) {
    UNROLLED(j, 2u) run_epilogue(i + 4u * j, 4, unpack_b16(j == 0u ? bits.xy : bits.zw));
    if (HAS_Y) store16_y(i, bits);
}

#define store4_y store4_fused
#define store16_y store16_fused
