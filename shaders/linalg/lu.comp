// Right-looking Gaussian elimination with partial pivoting, on a panel that one team holds. The multipliers take the place
// of the zeros. A row stays with its lane, and a swap changes only the place where it will be stored.
#include "reduce.glsl"
#include "linalg/panel.glsl"

TEAM_REDUCTION(team_max, uint, max, uint, uint)

const uint TEAMS = WORKGROUP / TEAM;

// Steps take the halves in turn, which saves a barrier.
shared float pivot_row[2u * TEAMS * WIDTH];
uint places[HELD];

// Rises with the size of the row's first element, up to NaN, and is 0 for a row that cannot be the pivot.
uint rank(const uint h, uint k) {
    return places[h] >= k && places[h] < args.rows ? (floatBitsToUint(a[h * WIDTH]) & 0x7fffffffu) + 1u : 0u;
}

// The first of the largest, as in LAPACK.
uint find_pivot(uint k, uint lane) {
    uint largest = 0u, earliest = 0u;
    UNROLLED(h, HELD) largest = max(largest, rank(h, k));
    largest = team_max(largest, lane, TEAM);
    UNROLLED(h, HELD) earliest = max(earliest, rank(h, k) == largest ? ~places[h] : 0u);
    return ~team_max(earliest, lane, TEAM);
}

void kernel(uint group, uint lane) {
    uint item = group * TEAMS + lane / TEAM;
    UNROLLED(h, HELD) {
        places[h] = h * TEAM + lane % TEAM;
        load_row(h, item, places[h]);
    }
    // y may be x.
    memoryBarrierBuffer();
    ROLLED(k, args.columns) {
        uint pivot = find_pivot(k, lane), start = (k % 2u * TEAMS + lane / TEAM) * WIDTH;
        if (lane % TEAM == 0u && item < args.batch) store_pivots(item * args.pivot_stride + k, pivot - k);
        UNROLLED(h, HELD) {
            if (places[h] == pivot) UNROLLED(j, WIDTH) pivot_row[start + j] = j + k < WIDTH ? a[h * WIDTH + j] : 0.0;
            places[h] = places[h] == pivot ? k : places[h] == k ? pivot : places[h];
        }
        barrier();
        float diagonal = pivot_row[start];
        UNROLLED(h, HELD) {
            bool eliminates = places[h] > k && (is_nan(diagonal) || diagonal != 0.0);
            float head = a[h * WIDTH], multiplier = eliminates ? head / diagonal : 0.0;
            UNROLLED(j, WIDTH - 1u) a[h * WIDTH + j] = a[h * WIDTH + j + 1u] - multiplier * pivot_row[start + j + 1u];
            a[h * WIDTH + WIDTH - 1u] = eliminates ? multiplier : head;
        }
    }
    finish_rotation();
    UNROLLED(h, HELD) store_row(h, item, places[h]);
}
