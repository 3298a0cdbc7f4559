// Frames of a signal, which may reach past its ends.

// Where a frame's row starts, and where in the row it starts.
ivec2 frame_start(uint frame) {
    return ivec2(frame / args.frames * args.samples, frame % args.frames * args.hop - args.padding);
}

float sample_at(ivec2 start, uint i) {
    uint at = uint(start.y) + i;
    if (at >= args.samples) {
        if (args.reflects == 0u) return 0.0;
        uint period = max(2u * args.samples - 2u, 1u);
        at = (start.y < 0 && i < uint(-start.y) ? -at : at) % period;
        at = min(at, period - at);
    }
    return load_x(uint(start.x) + at);
}
