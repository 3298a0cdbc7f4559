#define WALKED (ROWS ? 2u : AXES)

uint convert(uint bits) { return bits; }

#include "tensor/copy.glsl"
