void kernel(uint group, uint lane) {
    uint i = (group * WORKGROUP + lane) * (16u / T_BYTES);
    if (i < args.count) store16_y(i, load16_x(i));
}
