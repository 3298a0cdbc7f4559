// The terms nearly cancel, so they are summed in f32 and rounded once.
void kernel(uint group, uint lane) {
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    uvec4 at = i + uvec4(0, 1, 2, 3);
    vec4 identity = vec4(equal(at / args.size % args.size, at % args.size));
    store4_y(i, count, args.a * identity + args.b * load4_gram(i, count) + args.c * load4_gram_squared(i, count));
}
