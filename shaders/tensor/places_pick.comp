// All loads of one kind come before the next kind, so that they are in flight together.
void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u, places[QUADS];
    uvec2 at[QUADS];
    uvec4 bits[QUADS];
    UNROLLED(j, QUADS) {
        uint quad = (group * QUADS + j) * WORKGROUP + lane;
        at[j] = uvec2(quad / row_quads, quad % row_quads * 4u);
        places[j] = load_places(min(at[j].x, args.count - 1u));
    }
#define COUNT(j) (at[j].x < args.count ? int(args.width - at[j].y) : 0)
    UNROLLED(j, QUADS) {
        bool known = places[j] < args.rows;
        bits[j] = HAS_TABLE ? load4_table(places[j] * args.width + at[j].y, known ? COUNT(j) : 0) : uvec4(0u);
        if (HAS_REST) bits[j] |= load4_rest(at[j].x * args.width + at[j].y, known ? 0 : COUNT(j));
    }
    UNROLLED(j, QUADS) store4_y(at[j].x * args.width + at[j].y, COUNT(j), bits[j]);
}
