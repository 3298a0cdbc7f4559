#include "tensor/convert.glsl"
#include "tensor/copy.glsl"
