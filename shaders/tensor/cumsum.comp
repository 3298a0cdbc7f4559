// LANES lanes scan one tile in registers, so each element is read once and written once.
//
// The tiles of a long row post their sums on a board and look back at their predecessors' (Merrill and Garland's
// decoupled look-back). No workgroup depends on another's progress: one that tires of waiting does the late tile's sum
// itself. Tile sums are always added from left to right, so the bits do not depend on who was first.
#include "reduce.glsl"
#include "tensor/partial.glsl"

// The lanes that exchange sums without a barrier. They take neighbouring quads.
#if HAS_SUBGROUPS
const uint RUN = LANES < SUBGROUP ? LANES : SUBGROUP;
#else
const uint RUN = 1u;
#endif
shared T run_sums[WORKGROUP / RUN], window[WINDOW];
shared uint ticket;

// Where quad `j` of a lane lies in its row. A quad past the end of the scan lies at the row's end.
uint column(uint tile, uint lane, uint j) {
    uint quads = (args.len + 3u) / 4u, quad = (tile * LANES + lane % LANES / RUN * RUN) * QUADS + j * RUN + lane % RUN;
    return 4u * (quad >= quads ? quads : REVERSE ? quads - 1u - quad : quad);
}

int count(uint row, uint column) { return row < args.rows ? int(args.len - column) : 0; }
T4 in_order(T4 v) { return REVERSE ? v.wzyx : v; }

// Gives the running sums within each run, the sum of the tile's earlier runs, and the tile's sum.
T scan_tile(uint row, uint tile, uint lane, out T4 sums[QUADS], out T before) {
    UNROLLED(j, QUADS) {
        uint at = column(tile, lane, j);
        sums[j] = in_order(load4_x(row * args.len + at, count(row, at)));
    }
    // Each loop over the quads has a small body, so that drivers unroll it and the arrays stay in registers.
    precise T total = T(0), through[QUADS];
    UNROLLED(j, QUADS) {
        precise T4 v = sums[j];
        UNROLLED(c, 3u) v[c + 1u] += v[c];
        sums[j] = v;
        through[j] = v.w;
    }
#if HAS_SUBGROUPS
    [[unroll]] for (uint step = 1u; step < RUN; step *= 2u) UNROLLED(j, QUADS) {
        T other = subgroupShuffle(through[j], (lane - step) % SUBGROUP);
        if (lane % RUN >= step) through[j] += other;
    }
#endif
    UNROLLED(j, QUADS) {
#if HAS_SUBGROUPS
        T previous = subgroupShuffle(through[j], (lane - 1u) % SUBGROUP);
        precise T earlier = lane % RUN > 0u ? total + previous : total;
        sums[j] += earlier;
        total += subgroupShuffle(through[j], lane % SUBGROUP | RUN - 1u);
#else
        sums[j] += total;
        total += through[j];
#endif
    }
    before = T(0);
    if (LANES == RUN) return total;
    barrier();
    if (lane % RUN == 0u) run_sums[lane / RUN] = total;
    barrier();
    total = T(0);
    for (uint run = 0u; run < LANES / RUN; ++run) {
        if (run == lane % LANES / RUN) before = total;
        total += run_sums[lane / LANES * (LANES / RUN) + run];
    }
    return total;
}

// What a tile has posted: its own sum, or that of its row up to its end. Each half of the value carries the stage, so
// a reader knows whether two halves belong together, and no order between the atomics is needed.
const uint NOTHING = 0u, OWN_SUM = 1u, ROW_SUM = 2u;

void post(uint slot, uint stage, T value) {
    atomic_max_board(1u + slot, stage << 16 | BITS(value) & 0xffffu);
    atomic_max_board(1u + args.rows * args.tiles + slot, stage << 16 | BITS(value) >> 16);
}

uint peek(uint slot, out T value) {
    uint low = atomic_max_board(1u + slot, 0u), high = atomic_max_board(1u + args.rows * args.tiles + slot, 0u);
    value = VALUE(high << 16 | low & 0xffffu);
    return low >> 16 == high >> 16 ? low >> 16 : NOTHING;
}

TEAM_REDUCTION(team_min, uint, min, uint, uint)

// Finds the sum of the row before `tile` and returns `tile`, or gives up and returns the tile that is in the way.
uint look_back(uint row, uint tile, uint lane, out T carried) {
    T value = T(0);
    uint nearest;
    bool found = false;
    for (uint poll = 0u; poll < args.patience && !found; ++poll) {
        uint stage = lane < tile ? OWN_SUM : ROW_SUM;
        if (lane < min(tile, WINDOW)) stage = peek(row * args.tiles + tile - 1u - lane, value);
        bool stops = lane < WINDOW && stage != OWN_SUM || lane == WINDOW - 1u;
        uint first_stop = team_min(stops ? 2u * lane + uint(stage == ROW_SUM) : ~0u, lane, WORKGROUP);
        nearest = first_stop / 2u;
        found = first_stop % 2u == 1u;
    }
    carried = T(0);
    if (!found) return tile - 1u - nearest;

    if (lane < WINDOW) window[lane] = lane <= nearest ? value : T(0);
    barrier();
    precise T sum = T(0);
    for (uint end = nearest / 16u * 16u + 16u; end > 0u; end -= 16u) UNROLLED(i, 16u) sum += window[end - 1u - i];
    carried = sum;
    return tile;
}

void kernel(uint group, uint lane) {
    uint row = group * (WORKGROUP / LANES) + lane / LANES, own = 0u;
    T4 sums[QUADS];
    T before, carried = T(0);
    if (HAS_BOARD) {
        // Tiles are handed out in the order in which workgroups start, so few predecessors are ever unfinished.
        if (lane == 0u) ticket = atomic_add_board(0u, 1u);
        barrier();
        row = ticket / args.tiles;
        own = ticket % args.tiles;
    }
    // Each trip steps back to a late tile, or finishes a tile and returns to this workgroup's own.
    uint tile = own;
    bool done = false;
    while (!done) {
        T total = scan_tile(row, tile, lane, sums, before);
        if (!HAS_BOARD) break;
        if (lane == 0u) post(row * args.tiles + tile, OWN_SUM, total);
        uint late = look_back(row, tile, lane, carried);
        precise T through = carried + total;
        if (late == tile && lane == 0u) post(row * args.tiles + tile, ROW_SUM, through);
        done = late == own;
        tile = late == tile ? own : late;
        if (!done) memoryBarrierBuffer();
    }
    UNROLLED(j, QUADS) {
        uint at = column(own, lane, j);
        T4 y = in_order(sums[j] + (carried + before));
        store4_y(row * args.len + at, count(row, at), y);
#if !T_IS_FLOAT
        // The first sum that does not fit is the first addition that wraps.
        if (!WRAPS) {
            T4 x = load4_x(row * args.len + at, count(row, at));
            UNROLLED(c, 4u) if ((y[c] < y[c] - x[c]) != (x[c] < T(0))) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
        }
#endif
    }
}
