// Comes before the source of a kernel whose `program` is an epilogue: each quad that it stores to y goes through the fused
// program. Such a launch is always WIDE.
#include "runtime/program.glsl"

// A GEMM runs the program in a loop, each trip of which would wait for its own loads. So it first brings the inputs into
// the cache, all at once: the quads at `places`, of which ~0 is none. `prefetched` is 0, which the driver cannot know.
#define FETCHES_PROGRAM_INPUTS
const uint PREFETCHES = 8u;
uint prefetched = 0u;

#define PREFETCH(i, has, load4, strides) \
    if (has && (STRIDED & 1u << i) == 0u) UNROLLED(j, PREFETCHES) prefetched |= load4(places[j], places[j] == ~0u ? 0 : 4).x;

void prefetch_inputs(uint places[PREFETCHES]) {
    EACH_INPUT(PREFETCH)
    prefetched &= args.zero;
}

void run_epilogue(uint i, int count, uvec4 bits) {
    program_values[HOSTED] = bits ^ (args.zero | prefetched);
    run_program(quad_at(i, count));
}

void store4_fused(uint i, int count, vec4 y) {
    run_epilogue(i, count, uvec4(T_encode(y.x), T_encode(y.y), T_encode(y.z), T_encode(y.w)));
    if (HAS_Y) store4_y(i, count, y);
}

void store4_fused(uint i, const uint stride, int count, vec4 y) { store4_fused(i, count, y); }

#define store4_y store4_fused
