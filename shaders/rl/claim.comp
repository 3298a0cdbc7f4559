void kernel(uint group, uint lane) {
    uint next = load_cursor(0u) % args.capacity, used = min(load_cursor(1u), args.capacity);
    bool room = RING || used + args.rows <= args.capacity;
    store_place(0u, room ? next : args.capacity);
    if (!room) {
        raise_fault(FAULT_FULL, 0u, used, args.capacity);
        return;
    }
    store_cursor(0u, (next + args.rows) % args.capacity);
    store_cursor(1u, min(used + args.rows, args.capacity));
}
