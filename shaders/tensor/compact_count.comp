#include "tensor/compact.glsl"

void kernel(uint tile, uint lane) {
    uint total = team_sum(uint(bitCount(flags(tile, lane))), lane, WORKGROUP);
    if (lane == 0u) store_counts(tile, total);
}
