// A product of strided matrices, for the GEMM cores.
#include "tensor/matmul_epilogue.glsl"
#include "tensor/matmul_job.glsl"

// Past the edge this repeats the last line where it can, which takes the test out of the loop over k.
Run strided_run(uint start, uint pitch, uint side, uint size, uint k, const bool along_k, const bool aligned) {
    if (along_k) return Run(start + min(side, size - 1u) * pitch + k, int(job.k_end - k));
    if (aligned) side = min(side, size - 1u & ~7u);
    return Run(start + k * pitch + side, k < job.k_end ? aligned ? 8 : int(size - side) : 0);
}

Run run_a(uint row, uint k) { return strided_run(a_start, args.a_strides[0], row, args.m, k, A_ALONG_K, A_ALIGNED); }
Run run_b(uint column, uint k) { return strided_run(b_start, args.b_strides[0], column, args.n, k, B_ALONG_K, B_ALIGNED); }

// Past the last row this repeats it, so that all rows share one load of the bias.
#define FETCHES_EXTRAS
Extras fetch_extras(uint row, uint column, const uint step) {
    return load_extras(y_start + min(row, args.m - 1u) * args.n + column, column, step, columns_before(args.n, column, step));
}

uint result_index(uint row, uint column) { return row < args.m && column < args.n ? y_start + row * args.n + column : NOWHERE; }

void store_result(uint row, uint column, const uint step, vec4 sum, Extras extras) {
    uint i = y_start + row * args.n + column;
    int count = row < args.m ? columns_before(args.n, column, step) : 0;
    if (HAS_PARTIALS) store4_partials(i, step, count, sum); else epilogue(i, step, count, sum, extras);
}

void store_result(uint row, uint column, const uint step, vec4 sum) { store_result(row, column, step, sum, fetch_extras(row, column, step)); }
