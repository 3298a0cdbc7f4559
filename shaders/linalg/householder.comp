// Householder's QR of a panel that one team holds, with LAPACK's signs: step k applies I − τ v vᵀ to the columns past k.
// A lane owns HELD neighbouring rows of one column, so a dot product is one partial sum from each of SLICES lanes.
#include "math.glsl"

const uint TEAM = SLICES * WIDTH;

// The pivot column below the diagonal, the pivot row, and each lane's product with that column.
shared float column[WORKGROUP / WIDTH * HELD], heads[WORKGROUP], partials[WORKGROUP];

void kernel(uint group, uint lane) {
    uint item = (group * WORKGROUP + lane) / TEAM, team = lane - lane % TEAM;
    uint j = lane % WIDTH, top = lane % TEAM / WIDTH * HELD, slice = lane / WIDTH * HELD;
    uint rows = item < args.batch && j < args.columns ? args.rows : 0u;
    float a[HELD];
    UNROLLED(h, HELD) {
        a[h] = top + h < rows ? load_x(item * args.x_strides[0] + (top + h) * args.x_strides[1] + j * args.x_strides[2]) : 0.0;
    }

    // What this lane's column gets at its own step. It keeps its elements until the end.
    float own_tau = 0.0, own_scale = 0.0, own_diagonal = 0.0;
    ROLLED(k, args.columns) {
        if (j == k) UNROLLED(h, HELD) column[slice + h] = top + h > k ? a[h] : 0.0;
        float own_head = 0.0;
        UNROLLED(h, HELD) own_head = top + h == k ? a[h] : own_head;
        if (k - top < HELD) heads[team + j] = own_head;
        barrier();
        float partial = 0.0;
        UNROLLED(h, HELD) partial += column[slice + h] * a[h];
        partials[lane] = partial;
        barrier();
        float tail = 0.0, product = 0.0, head = heads[team + k];
        for (uint s = 0u; s < SLICES; ++s) {
            tail += partials[team + s * WIDTH + k];
            product += partials[team + s * WIDTH + j];
        }
        bool reflects = is_nan(tail) || tail > args.negligible;
        float beta = reflects ? -copy_sign(sqrt(head * head + tail), head) : head;
        float tau = reflects ? (beta - head) / beta : 0.0, scale = reflects ? 1.0 / (head - beta) : 0.0;
        if (j == k) {
            own_tau = tau;
            own_scale = scale;
            own_diagonal = beta;
        } else if (j > k) {
            float factor = tau * (heads[team + j] + product * scale);
            UNROLLED(h, HELD) a[h] -= factor * (top + h == k ? 1.0 : scale * column[slice + h]);
        }
        barrier();
    }

    UNROLLED(h, HELD) {
        uint row = top + h, at = (item * args.rows + row) * args.columns + j;
        if (row >= rows) continue;
        float v = row > j ? a[h] * own_scale : float(row == j);
        store_v(at, v);
        store_scaled(at, own_tau * v);
        if (row <= j) store_r(item * args.r_strides[0] + row * args.r_strides[1] + j, row == j ? own_diagonal : a[h]);
    }
}
