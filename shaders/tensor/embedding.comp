void kernel(uint group, uint lane) {
    uint row_quads = max((args.width + 3u) / 4u, 1u), ids[QUADS];
    uvec2 at[QUADS];
    uvec4 bits[QUADS];
    UNROLLED(j, QUADS) {
        uint quad = (group * QUADS + j) * WORKGROUP + lane;
        at[j] = uvec2(quad / row_quads, quad % row_quads * 4u);
        ids[j] = load_ids(min(at[j].x, args.count - 1u));
    }
    UNROLLED(j, QUADS) {
        bool known = SIGNED ? check_index(int(ids[j]), args.rows) : check_index(ids[j], args.rows);
        bits[j] = load4_table(ids[j] * args.width + at[j].y, known ? int(args.width - at[j].y) : 0);
    }
    UNROLLED(j, QUADS) {
        store4_y(at[j].x * args.width + at[j].y, at[j].x < args.count ? int(args.width - at[j].y) : 0, bits[j]);
    }
}
