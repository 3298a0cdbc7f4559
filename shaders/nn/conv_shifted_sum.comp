// The second half of kn2row (Vasudevan et al., arXiv:1704.04428), along the columns. A GEMM has given each source pixel
// one partial sum for each column of taps. A lane owns four outputs of one pixel, and adds those that reach it.

void kernel(uint group, uint lane) {
    uint first = 4u * (group * WORKGROUP + lane), all_outputs = args.groups * args.outputs;
    uint pixel = first / all_outputs, own = first % all_outputs, line = pixel / args.target, column = pixel % args.target;
    if (line >= args.lines) return;
    uint in_pixel = own / args.outputs * args.taps * args.outputs + own % args.outputs;
    vec4 sum = vec4(0.0);
    for (uint tap = 0u; tap < args.taps; ++tap) {
        // A place before the edge has wrapped around.
        uint reach = tap * args.dilation - args.padding, source = column * args.stride + reach;
        if (TRANSPOSED) source = int(column - reach) >= 0 && (column - reach) % args.stride == 0u ? (column - reach) / args.stride : ~0u;
        if (source >= args.source) continue;
        for (uint split = 0u; split < args.split_k; ++split) {
            uint start = ((split * args.lines + line) * args.source + source) * args.taps * all_outputs;
            sum += load4_partials(start + in_pixel + tap * args.outputs, 4);
        }
    }
    store4_y(first, 4, HAS_BIAS ? sum + load4_bias(own, 4) : sum);
}
