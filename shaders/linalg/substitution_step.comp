// Column-oriented forward or back substitution.
#include "linalg/matrices.glsl"

float triangle_at(uint i, uint j) { return load_triangle((item * args.rows + i) * args.rows + j); }

void kernel(uint group, uint lane) {
    if (!find_element(group, lane)) return;
    uint k = args.step;
    float y = x_at(row, column), diagonal = UNIT ? 1.0 : triangle_at(k, k);
    if (!is_nan(diagonal) && diagonal == 0.0) raise_fault(FAULT_SINGULAR, 0u, item, 0u);
    if (row == k) y /= diagonal;
    else if (UPPER == (row < k)) y -= triangle_at(row, k) * (x_at(k, column) / diagonal);
    store_y(place(row, column), y);
}
