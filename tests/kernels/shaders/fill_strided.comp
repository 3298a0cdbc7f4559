void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i < args.count) store_y(i * args.stride, 1.0);
    if (i == 0u) store_y(args.stray, 1.0);
}
