// A small matrix is counted in shared memory first. Neighbouring pixels mostly agree, so a lane also adds runs at once.

shared uint tally[CELLS];

void add_to_matrix(uint cell, uint amount) {
    if (amount != 0u && atomic_add_counts(2u * cell, amount) > ~amount) atomic_add_counts(2u * cell + 1u, 1u);
}

void kernel(uint group, uint lane) {
    uint cells = args.classes * args.classes, local = cells <= CELLS ? cells : 0u;
    for (uint i = lane; i < local; i += WORKGROUP) tally[i] = 0u;
    barrier();
    uint last = ~0u, run = 0u;
    for (uint j = 0u; j <= ITEMS; ++j) {
        uint i = (group * ITEMS + j) * WORKGROUP + lane;
        uvec2 pair = j < ITEMS && i < args.count ? uvec2(load_targets(i), load_predictions(i)) : uvec2(~0u);
        uint cell = max(pair.x, pair.y) < args.classes ? pair.x * args.classes + pair.y : ~0u;
        if (cell != last) {
            if (last < local) atomicAdd(tally[last], run); else if (last != ~0u) add_to_matrix(last, run);
            last = cell;
            run = 0u;
        }
        ++run;
    }
    barrier();
    for (uint i = lane; i < local; i += WORKGROUP) add_to_matrix(i, tally[i]);
}
