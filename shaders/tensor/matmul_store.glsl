#include "tensor/matmul_epilogue.glsl"
#include "tensor/matmul_job.glsl"

// Stores the sums of four elements, given by their place in the tile.
void store_sums(Job job, uint row, uint column, vec4 sum) {
    row += job.row;
    column += job.column;
    uint i = job.y + row * args.n + column;
    int count = row < args.m ? int(args.n - column) : 0;
    if (HAS_PARTIALS) store4_partials(i, count, sum); else epilogue(i, column, count, sum);
}
