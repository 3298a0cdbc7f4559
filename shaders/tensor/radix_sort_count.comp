shared uint tally[DIGITS];

void kernel(uint tile, uint lane) {
    UNROLLED(j, DIGITS / WORKGROUP) tally[j * WORKGROUP + lane] = 0u;
    barrier();
    UNROLLED(j, TILE / WORKGROUP) {
        uint i = tile * TILE + j * WORKGROUP + lane;
        if (i < args.count) atomicAdd(tally[(load_keys(i) >> args.shift) % DIGITS], 1u);
    }
    barrier();
    UNROLLED(j, DIGITS / WORKGROUP) {
        uint digit = j * WORKGROUP + lane;
        store_counts(digit * ceil_div(args.count, TILE) + tile, tally[digit]);
    }
}
