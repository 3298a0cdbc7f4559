void kernel(uint group, uint lane) {
    uint id = group * WORKGROUP + lane, low = 0u, high = args.count;
    if (id > args.rows) return;
    while (low < high) {
        uint middle = (low + high) / 2u;
        if (load_keys(middle) < id) low = middle + 1u; else high = middle;
    }
    store_starts(id, low);
}
