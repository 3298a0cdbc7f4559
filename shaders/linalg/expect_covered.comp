void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.count) return;
    float envelope = load_envelope(i);
    // PyTorch's bound.
    if (envelope < 1e-11) raise_fault(FAULT_UNCOVERED, 0u, i, 0u);
    store_y(i, envelope);
}
