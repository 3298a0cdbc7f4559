void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.size, 4u), item = group * WORKGROUP + lane, sequence = item / quads, i = item % quads * 4u;
    if (sequence >= args.sequences) return;
    int left = int(args.size - i);
    vec4 state = HAS_INITIAL ? load4_initial(sequence * args.size + i, left) : vec4(0.0);
    for (uint done = 0u; done < args.chunks; ++done) {
        uint chunk = sequence * args.chunks + (args.reverse == 0u ? done : args.chunks - 1u - done);
        vec4 next = load_reach((chunk + 1u) * args.lines - 1u) * state + load4_own(chunk * args.size + i, left);
        store4_arrived(chunk * args.size + i, left, state);
        state = next;
    }
    store4_last(sequence * args.size + i, left, state);
}
