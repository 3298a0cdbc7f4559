void kernel(uint group, uint lane) {
    UNROLLED(j, 4u) {
        uint i = 4u * ((group * 4u + j) * WORKGROUP + lane);
        store4_y(i, int(args.count - i), uvec4(args.bits));
    }
}
