void kernel(uint group, uint lane) {
    if (load_skip(0u) != 0u) return;
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    vec4 value = load4_value(i, count);
    store4_parameter(i, count, value);
    if (HAS_MASTER) store4_master(i, count, value);
}
