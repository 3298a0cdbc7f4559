// Faults are raised in the name of buffer `which` of the kernel that has just run.

void kernel(uint group, uint lane) {
    UNROLLED(j, 4u) {
        uint rest = (group * 4u + j) * WORKGROUP + lane, i = 0u;
        if (rest >= args.count) return;
        UNROLLED(axis, 8u) {
            if (axis + 1u < args.rank) {
                i += rest % args.shape[axis] * args.strides[axis];
                rest /= args.shape[axis];
            } else if (axis + 1u == args.rank) {
                i += rest * args.strides[axis];
            }
        }
        uint word = load_shadow(i);
        bool written = (word & SHADOW_WRITER) != 0u;
        if (args.expect == EXPECT_WRITER && !written) raise_fault(FAULT_LEFT_UNWRITTEN, args.which, i, args.size);
        if (args.expect == EXPECT_NO_WRITER && written) raise_fault(FAULT_OUTSIDE_VIEW, args.which, i, args.size);
        store_shadow(i, word == 0u ? 0u : SHADOW_SETTLED);
    }
}
