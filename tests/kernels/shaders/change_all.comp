void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i < args.count) store_x(i, CHANGE == CHANGE_NEGATE ? -load_x(i) : load_x(i) + float(args.step));
}
