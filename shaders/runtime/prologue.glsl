// Comes before the source of a kernel whose `program` is a prologue: each quad that it loads from x is the value YIELDED of
// the fused program. The kernel loads each once, so the program can store other results too. Such a launch is always WIDE.
#include "runtime/program.glsl"

vec4 load4_fused(uint i, int count) {
    run_program(quad_at(i, count));
    uvec4 bits = program_values[YIELDED] | args.zero;
    return count > 0 ? vec4(T_decode(bits.x), T_decode(bits.y), T_decode(bits.z), T_decode(bits.w)) : vec4(0.0);
}

#define load4_x load4_fused
