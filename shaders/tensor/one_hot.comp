void kernel(uint group, uint lane) {
    uint row_quads = (args.classes + 3u) / 4u;
    UNROLLED(j, 4u) {
        uint quad = (group * 4u + j) * WORKGROUP + lane, row = quad / row_quads, column = quad % row_quads * 4u;
        uint id = load_ids(min(row, args.count - 1u));
        if (SIGNED) check_index(int(id), args.classes); else check_index(id, args.classes);
        uvec4 bits = args.one * uvec4(equal(column + uvec4(0, 1, 2, 3), uvec4(id)));
        store4_y(row * args.classes + column, row < args.count ? int(args.classes - column) : 0, bits);
    }
}
