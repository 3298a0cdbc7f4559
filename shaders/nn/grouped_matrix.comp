#include "nn/grouped_operands.glsl"
#include "tensor/gemm_matrix.glsl"
