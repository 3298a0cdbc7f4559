void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, row = i / args.outputs, at = i % args.outputs, phase = at % args.phases;
    if (row >= args.rows) return;
    // An index before the signal wraps to one past it.
    uint start = at / args.phases * args.stride + uint(load_starts(phase));
    float total = 0.0;
    for (uint tap = 0u; tap < args.taps; ++tap) {
        float x = start + tap < args.samples ? load_x(row * args.samples + start + tap) : 0.0;
        total += x * load_weights(tap * args.phases + phase);
    }
    store_y(i, total);
}
