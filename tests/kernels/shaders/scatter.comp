void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i < args.count) store_y(load_places(i), 1.0);
}
