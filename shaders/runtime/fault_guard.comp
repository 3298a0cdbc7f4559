void kernel(uint group, uint lane) {
    uint slot = group * WORKGROUP + lane;
    if (slot < args.count && load_slots(slot * args.stride) != 0u) atomic_or_skip(0u, 1u);
}
