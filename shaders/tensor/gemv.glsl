// What the two kernels for thin products share. They compute y[row][column] = Σ x[row][k] · w[column][k] for a few rows,
// reading w once, which is what sets their time. With SWAPPED, y is stored transposed: x is then B, and w is A.
#include "tensor/functions.glsl"

// The first row, the stretch of k, and where the matrices start.
uint first_row, k_begin, k_end, x_start, w_start, y_start;

// Returns whether there is such a job. Rows vary fastest, so that jobs which read the same w run together.
bool find_job(uint job) {
    uint row_tiles = ceil_div(args.rows, TILE_ROWS), matrix = job / row_tiles, batches = args.batches[0] * args.batches[1];
    uint inner = matrix % args.batches[0], outer = matrix % batches / args.batches[0];
    bool exists = matrix / batches < args.split_k;
    first_row = job % row_tiles * TILE_ROWS;
    k_begin = matrix / batches * args.k_per_split;
    k_end = exists ? min(k_begin + args.k_per_split, args.k) : 0u;
    x_start = inner * args.x_strides[2] + outer * args.x_strides[3];
    w_start = inner * args.w_strides[1] + outer * args.w_strides[2];
    y_start = matrix * args.rows * args.columns;
    return exists;
}

// Past the last row this repeats it.
uint x_row(uint r) { return x_start + min(first_row + r, args.rows - 1u) * args.x_strides[0]; }

void store_element(uint row, uint column, float sum) {
    uint i = y_start + (SWAPPED ? column * args.rows + row : row * args.columns + column);
    if (row >= args.rows) return;
    if (HAS_PARTIALS) {
        store_partials(i, sum);
        return;
    }
    if (HAS_BIAS) sum += load_bias(SWAPPED ? row : column);
    if (HAS_PREACTIVATION) store_preactivation(i, sum);
    sum = function_value(sum, vec2(0.0));
    store_y(i, HAS_RESIDUAL ? sum + load_residual(i) : sum);
}
