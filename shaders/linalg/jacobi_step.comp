// One round of one-sided Jacobi rotations, in a round-robin order: after rows − 1 rounds each row has met every other,
// and is back in its place. `grams` has the 2 × 2 matrix of each pair's dot products.
#include "linalg/matrices.glsl"

// Row 0 stays. The other even rows move down, and the odd ones up.
uint next_row() {
    if (row == 0u || args.rows == 2u) return row;
    if (row % 2u == 0u) return min(row + 2u, args.rows - 1u);
    return row == 1u ? 2u : row - 2u;
}

void kernel(uint group, uint lane) {
    if (!find_element(group, lane)) return;
    uint top = row & ~1u, gram = 2u * (item * args.rows + top);
    float alpha = load_grams(gram), gamma = load_grams(gram + 1u), beta = load_grams(gram + 3u);
    float sizes = sqrt(alpha) * sqrt(beta), y = x_at(row, column);
    // The matrix has been scaled to about 1, so a row below 1e-6 is rounding noise.
    if (LAST && is_finite(gamma) && min(alpha, beta) > 1e-12 && abs(gamma) > 1e-3 * sizes) raise_fault(FAULT_UNCONVERGED, 0u, item, 0u);
    if (!is_finite(gamma)) {
        y = NAN;
    } else if (abs(gamma) > max(1e-7 * sizes, 1e-30)) {
        float gap = beta - alpha, scale = max(abs(gap), abs(gamma));
        float a = gap / scale, b = 2.0 * gamma / scale, t = b / (a + copy_sign(sqrt(a * a + b * b), a));
        y = (y + (row == top ? -t : t) * x_at(row ^ 1u, column)) / sqrt(1.0 + t * t);
    }
    store_y(place(next_row(), column), y);
}
