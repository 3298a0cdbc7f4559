void kernel(uint group, uint lane) {
    uint row = group * WORKGROUP + lane, low = 0u, high = args.count;
    if (row > args.rows) return;
    while (low < high) {
        uint middle = (low + high) / 2u;
        if (load_places(middle) < row) low = middle + 1u; else high = middle;
    }
    store_starts(row, low);
}
