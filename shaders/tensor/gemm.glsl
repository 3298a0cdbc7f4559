// The GEMM in scalar arithmetic. The tile says which of two algorithms it is.
#include "tensor/gemm_staged.glsl"
#ifndef PIECES_OF_B
#include "tensor/gemm_unstaged.glsl"
#endif

void kernel(uint group, uint lane) {
    find_job(group);
#ifndef PIECES_OF_B
    if (TILE_K == 4u) unstaged_gemm(lane); else
#endif
    staged_gemm(lane);
}
