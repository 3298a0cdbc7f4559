void kernel(uint group, uint lane) {
    if (load_skip(0u) != 0u) return;
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    vec4 average = load4_average(i, count);
    store4_average(i, count, average + args.share * (load4_parameter(i, count) - average));
}
