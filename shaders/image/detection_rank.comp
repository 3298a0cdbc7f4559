uint label_at(uint start, uint i) { return load_labels(start + uint(load_order(i))); }

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, start = i - i % args.count;
    if (i >= args.batch * args.count) return;
    uint label = label_at(start, i), better = 0u;
    if (i - start >= args.most) for (uint j = start; j < i; ++j) better += uint(label_at(start, j) == label);
    store_kinds(i, better < args.most ? min(label, args.classes) : args.classes);
}
