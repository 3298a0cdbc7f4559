void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.count) return;
    float x = load_x(i), scale = 1.0 / (1.0 + abs(x));
    store_y(i, HAS_DY ? load_dy(i) * scale * scale : x * scale);
}
