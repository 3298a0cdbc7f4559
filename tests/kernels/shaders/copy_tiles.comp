void kernel(uint group, uint lane) {
    coopmat<float, gl_ScopeWorkgroup, 32, 32, gl_MatrixUseAccumulator> values;
    Tile tile = Tile(0u, 32u, uvec2(args.seen_rows, 32u), uvec2(32u * group, 0u), uvec2(32u));
    load_tile_x(values, tile, true, false);
    store_tile_y(values, tile, true);
}
