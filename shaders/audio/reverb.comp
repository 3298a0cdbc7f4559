// The samples that lie `delay` apart form a recurrence of their own. A lane takes STEPS of them.

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, row = i / args.delay / args.runs;
    if (row >= args.rows) return;
    uint at = i / args.delay % args.runs * STEPS * args.delay + i % args.delay;
    float line = HAS_STARTS ? load_starts(i) : 0.0;
    for (uint j = 0u; j < STEPS && at < args.samples; ++j, at += args.delay) {
        uint place = row * args.samples + at;
        float x = load_x(place);
        if (HAS_Y) store_y(place, (HAS_BASE ? load_base(place) : 0.0) + args.direct * x + args.delayed * line);
        line = x + args.feedback * line;
    }
    if (HAS_ENDS) store_ends(i, line);
}
