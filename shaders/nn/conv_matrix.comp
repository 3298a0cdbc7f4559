#define TABULATES
#include "nn/conv_operands.glsl"
#include "tensor/gemm_matrix.glsl"
