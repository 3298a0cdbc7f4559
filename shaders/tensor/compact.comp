// The tile's chosen positions are listed in shared memory first, so that neighbouring lanes write neighbouring elements.
#include "tensor/compact.glsl"

shared uint chosen[TILE];

void kernel(uint tile, uint lane) {
    uint end = load_ends(tile), bits = flags(tile, lane), total;
    uint slot = workgroup_prefix(uint(bitCount(bits)), lane, total);
    UNROLLED(j, ITEMS) if ((bits & 1u << j) != 0u) chosen[slot++] = tile * TILE + lane * ITEMS + j;
    barrier();

    // Another thread may have written the mask since it was counted, so `end` is not trusted to match.
    uint start = end - total, live = min(total, args.capacity - min(start, args.capacity)), values[ITEMS];
    if (HAS_Y) UNROLLED(j, ITEMS) {
        slot = j * WORKGROUP + lane;
        values[j] = slot < live ? load_x(chosen[slot]) : 0u;
    }
    UNROLLED(j, ITEMS) {
        slot = j * WORKGROUP + lane;
        if (HAS_Y && slot < live) store_y(start + slot, values[j]);
        if (HAS_POSITIONS && slot < live) store_positions(start + slot, int(chosen[slot]));
    }
}
