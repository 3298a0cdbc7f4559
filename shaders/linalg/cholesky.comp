// The outer-product form of Cholesky's factorisation, on a panel. A lane owns a row. The first WIDTH lanes of every team
// factor the diagonal block anew, so that teams share out the rows below it and never wait for each other.
#include "math.glsl"
#include "linalg/panel.glsl"

const uint TEAMS = WORKGROUP / TEAM;

// The pivot column from the diagonal down. Steps take the halves in turn, which saves a barrier.
shared float column[2u * TEAMS * WIDTH];

void kernel(uint group, uint lane) {
    uint own = lane % TEAM, team = group * TEAMS + lane / TEAM, item = team / args.chunks, chunk = team % args.chunks;
    uint row = own < WIDTH ? own : own + chunk * (TEAM - WIDTH);
    load_row(0u, item, row);
    bool definite = true;
    ROLLED(k, args.columns) {
        uint start = (k % 2u * TEAMS + lane / TEAM) * WIDTH;
        float head = row >= k ? a[0] : 0.0;
        if (own < WIDTH) column[start + (own - k) % WIDTH] = head;
        barrier();
        float diagonal = column[start], multiplier = head / diagonal;
        definite = definite && !is_nan(diagonal) && diagonal > 0.0;
        UNROLLED(j, WIDTH - 1u) a[j] = a[j + 1u] - multiplier * column[start + j + 1u];
        a[WIDTH - 1u] = head / sqrt(diagonal);
    }
    if (!definite && item < args.batch) raise_fault(FAULT_INDEFINITE, 0u, item, 0u);
    finish_rotation();
    if (own >= WIDTH || chunk == 0u) store_row(0u, item, row);
}
