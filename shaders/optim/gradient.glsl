// The quads of a lane, and their gradient, which comes in the parameter's type or in f32.

uint quad_start(uint group, uint j, uint lane) { return 4u * ((group * QUADS + j) * WORKGROUP + lane); }

vec4 gradient_at(uint i, int count) { return HAS_GRADIENT ? load4_gradient(i, count) : load4_gradient_f32(i, count); }
