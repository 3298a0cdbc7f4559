#include "llm/quant_operands.glsl"
#include "tensor/gemm_matrix.glsl"
