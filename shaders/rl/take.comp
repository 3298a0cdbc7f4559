// Every column of a table picks the same rows, since they follow from the draw alone.
#include "philox.glsl"

void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.width, 4u), row = (group * WORKGROUP + lane) / quads, column = (group * WORKGROUP + lane) % quads * 4u;
    if (row >= args.rows) return;
    uint used = min(load_cursor(1u), args.capacity);
    if (used == 0u) raise_fault(FAULT_EMPTY, 0u, 0u, args.capacity);
    // A fraction of 64 bits times the rows in use.
    uvec2 high, low;
    umulExtended(random_words(load4_draw(0u, 4), row).xy, uvec2(used), high, low);
    uint picked = high.x + uint(low.x + high.y < low.x);
    int left = int(args.width - column);
    store4_y(row * args.width + column, left, load4_table(picked * args.width + column, used > 0u ? left : 0));
}
