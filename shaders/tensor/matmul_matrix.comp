#include "tensor/matmul_operands.glsl"
#include "tensor/gemm_matrix.glsl"
