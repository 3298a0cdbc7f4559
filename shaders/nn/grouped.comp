#include "nn/grouped_operands.glsl"
#include "tensor/gemm.glsl"
