// The group that a tile of rows lies in, by the table of grouped_bounds. Past the last of `count` groups it is `count`.
uint group_of_tile(uint tile, uint count) {
    uint own = 0u;
    for (uint end = count + 1u; end - own > 1u;) {
        uint middle = (own + end) / 2u;
        if (load_bounds(2u * middle + 1u) <= tile) own = middle; else end = middle;
    }
    return own;
}
