void kernel(uint group, uint lane) {
    uint entry = group * WORKGROUP + lane;
    if (entry >= args.count) return;
    uint place = load_places(entry);
    // An entry that one of the next few overwrites stays away, so that a common place draws no queue of atomics.
    bool beaten = place >= args.rows;
    UNROLLED(j, 4u) {
        uint later = min(entry + 1u + j, args.count - 1u);
        if (load_places(later) == place && later != entry) beaten = true;
    }
    if (!beaten) atomic_max_last(place, int(entry));
}
