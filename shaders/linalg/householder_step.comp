// y = (I − τ v vᵀ) x, with LAPACK's signs. Below the diagonal, `tails` has the sum of the pivot column's squares, and `dots`
// its product with each column of x.
#include "linalg/matrices.glsl"

void kernel(uint group, uint lane) {
    if (!find_element(group, lane)) return;
    uint k = args.step;
    float y = x_at(row, column), tail = load_tails(item);
    // The matrix has been scaled to about 1, so a smaller tail is nothing.
    if (row >= k && (is_nan(tail) || tail > 1e-36)) {
        float head = load_pivot(item * args.rows + k), beta = -copy_sign(sqrt(head * head + tail), head);
        float v = row == k ? 1.0 : load_pivot(item * args.rows + row) / (head - beta);
        y -= (beta - head) / beta * v * (x_at(k, column) + load_dots(item * args.columns + column) / (head - beta));
    }
    store_y(place(row, column), y);
}
