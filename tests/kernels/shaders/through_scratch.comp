void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.count) return;
    if (i != args.skipped) store_spare(i, load_x(i));
    store_y(i, load_spare(i));
}
