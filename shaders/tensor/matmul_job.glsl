#include "tensor/gemm_job.glsl"

// Where the workgroup's matrix starts in a, in b, and in y or the partial sums.
uint a_start, b_start, y_start;

void find_job(uint group) {
    uint batches = args.batches[0] * args.batches[1], matrix = find_tile(group, args.m, args.n);
    uint inner = matrix % args.batches[0], outer = matrix % batches / args.batches[0];
    job.k_begin = matrix / batches * args.k_per_split;
    job.k_end = min(job.k_begin + args.k_per_split, args.k);
    a_start = inner * args.a_strides[1] + outer * args.a_strides[2];
    b_start = inner * args.b_strides[1] + outer * args.b_strides[2];
    y_start = matrix * args.m * args.n;
}
