// The outer-product form of Cholesky's factorisation.
#include "linalg/matrices.glsl"

void kernel(uint group, uint lane) {
    if (!find_element(group, lane)) return;
    uint k = args.step;
    float y = 0.0;
    if (row >= column) y = x_at(row, column);
    if (row >= column && column >= k) {
        float diagonal = x_at(k, k);
        if (is_nan(diagonal) || diagonal <= 0.0) raise_fault(FAULT_INDEFINITE, 0u, item, 0u);
        y = column == k ? y / sqrt(diagonal) : y - x_at(row, k) * (x_at(column, k) / diagonal);
    }
    store_y(place(row, column), y);
}
