void kernel(uint group, uint lane) {
    if (group == args.writer) store_cell(0u, 7.0);
    if (group == args.reader) store_seen(0u, load_cell(0u));
}
