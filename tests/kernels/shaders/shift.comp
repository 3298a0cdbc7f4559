void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i < args.count) store_y(i + args.write_shift, load_x(i + args.read_shift));
}
