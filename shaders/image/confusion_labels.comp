bool is_class(uint label) {
    return args.is_signed != 0u ? check_index(int(label), args.classes) : check_index(label, args.classes);
}

void kernel(uint group, uint lane) {
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    uvec4 labels = load4_x(i, count);
    UNROLLED(c, 4u) if (int(c) < count) {
        bool skipped = args.ignores != 0u && labels[c] == args.ignored;
        if (skipped || !is_class(labels[c])) labels[c] = ~0u;
    }
    store4_y(i, count, labels);
}
