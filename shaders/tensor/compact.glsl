#include "reduce.glsl"

const uint ITEMS = TILE / WORKGROUP;

// A bit for each of the neighbouring flags that a lane takes.
uint flags(uint tile, uint lane) {
    uint start = tile * TILE + lane * ITEMS, bits = 0u;
    UNROLLED(j, ITEMS / 4u) {
        uvec4 set = min(load4_mask(start + 4u * j, int(args.count - start - 4u * j)), 1u);
        bits |= (set.x | set.y << 1 | set.z << 2 | set.w << 3) << 4u * j;
    }
    return bits;
}
