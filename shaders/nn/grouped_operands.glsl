// A product over ragged groups of rows, for the GEMM cores. The grid holds as many tiles as any grouping can need.
#include "nn/grouped_find.glsl"
#include "tensor/gemm_job.glsl"

// The tile's group, and the end of its rows in the result.
uint own, row_end;

void find_job(uint group) {
    if (!A_ALONG_K) {
        own = find_tile(group, args.width, args.n);
        row_end = args.width;
        job.k_begin = load_bounds(2u * own);
        job.k_end = load_bounds(2u * own + 2u);
        return;
    }
    find_tile(group, (ceil_div(args.rows, TILE_M) + args.count) * TILE_M, args.n);
    uint tile = job.row / TILE_M;
    own = group_of_tile(tile, args.count);
    // Rows after the last group sum nothing, and a spare tile lies past them.
    job.row = load_bounds(2u * own) + (tile - load_bounds(2u * own + 1u)) * TILE_M;
    row_end = load_bounds(2u * own + 2u);
    job.k_begin = 0u;
    job.k_end = own < args.count ? args.width : 0u;
}

Run run_across(uint start, uint side, uint size, uint k) {
    return Run(start + k * size + side, k < job.k_end ? int(size - side) : 0);
}

Run run_a(uint row, uint k) {
    return A_ALONG_K ? Run(min(row, row_end - 1u) * args.width + k, int(job.k_end - k)) : run_across(0u, row, args.width, k);
}

Run run_b(uint column, uint k) {
    uint start = A_ALONG_K ? own * args.width * args.n : 0u;
    if (B_ALONG_K) return Run(start + min(column, args.n - 1u) * args.width + k, int(job.k_end - k));
    return run_across(start, column, args.n, k);
}

void store_result(uint row, uint column, const uint step, vec4 sum) {
    int count = row < row_end ? columns_before(args.n, column, step) : 0;
    if (HAS_BIAS && own < args.count) sum += load4_bias(own * args.n + column, step, count);
    store4_y(((A_ALONG_K ? 0u : own * args.width) + row) * args.n + column, step, count, sum);
}
