#define WALKED RANK

uint convert(uint bits) { return bits; }

#include "tensor/copy.glsl"
