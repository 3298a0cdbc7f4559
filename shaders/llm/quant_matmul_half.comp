#define ACCUMULATOR_TYPE float16_t
#include "llm/quant_matmul_matrix.comp"
