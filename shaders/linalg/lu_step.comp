// Right-looking Gaussian elimination with partial pivoting. The multipliers take the place of the zeros.
#include "linalg/matrices.glsl"

void kernel(uint group, uint lane) {
    if (!find_element(group, lane)) return;
    uint k = args.step, pivot = min(k + uint(load_pivots(item)), args.rows - 1u);
    uint source = row == k ? pivot : row == pivot ? k : row;
    float y = x_at(source, column);
    if (row > k && column >= k && column + 1u < args.columns) {
        float diagonal = x_at(pivot, k), multiplier = !is_nan(diagonal) && diagonal == 0.0 ? 0.0 : x_at(source, k) / diagonal;
        y = column == k ? multiplier : y - multiplier * x_at(pivot, column);
    }
    store_y(place(row, column), y);
}
