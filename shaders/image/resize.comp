// A lane takes ROWS pixels of one column, so that neighbouring lanes read neighbouring pixels at any scale.

float along_row(uint start, uvec4 column) {
    float left = load_x(start + column.x);
    return BILINEAR ? mix(left, load_x(start + column.y), uintBitsToFloat(column.z)) : left;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, strips = ceil_div(args.size[0], ROWS);
    uint column = i % args.size[1], top = i / args.size[1] % strips * ROWS, plane = i / args.size[1] / strips;
    if (plane >= args.planes) return;
    uvec4 across = load16_taps(4u * (args.size[0] + column));
    uint channel = plane % args.channels, start = plane * args.height;
    vec2 level = HAS_LEVELS ? vec2(load_levels(2u * channel), load_levels(2u * channel + 1u)) : vec2(0.0, 1.0);

    // All loads come before any store, so that they are in flight together.
    float y[ROWS];
    UNROLLED(j, ROWS) {
        uvec4 down = load16_taps(4u * min(top + j, args.size[0] - 1u));
        y[j] = along_row((start + down.x) * args.width, across);
        if (BILINEAR) y[j] = mix(y[j], along_row((start + down.y) * args.width, across), uintBitsToFloat(down.z));
    }
    UNROLLED(j, ROWS) if (top + j < args.size[0]) {
        store_y((plane * args.size[0] + top + j) * args.size[1] + column, HAS_LEVELS ? (y[j] - level.x) * level.y : y[j]);
    }
}
