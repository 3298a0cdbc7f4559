// Where a sequence's tokens lie in a cache. Without pages (PAGE is 0) each sequence has `capacity` slots of its own. With
// them (PagedAttention, arXiv:2309.06180) its length is followed by its page table, whose entries count `blocks` of PAGE slots.

// The length of a row that only pads a batch. It writes nothing and sees nothing.
bool is_idle(uint cached) { return PAGE != 0u && cached == 0xffffffffu; }

uint table_row(uint sequence) { return PAGE == 0u ? sequence : sequence * (1u + args.capacity / max(PAGE, 1u)); }
uint length_of(uint sequence) { return load_lengths(table_row(sequence)); }

// For a position below the capacity. A page that does not exist is a fault, and gives slot 0.
bool find_slot(uint sequence, uint position, out uint slot) {
    slot = sequence * args.capacity + position;
    if (PAGE == 0u) return true;
    uint page = load_lengths(table_row(sequence) + 1u + position / max(PAGE, 1u));
    bool exists = check_index(page, args.blocks);
    slot = exists ? page * PAGE + position % max(PAGE, 1u) : 0u;
    return exists;
}
