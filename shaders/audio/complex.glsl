#include "math.glsl"

#define COMPLEX_AT(load, i) vec2(load(2u * (i)), load(2u * (i) + 1u))

vec2 times(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

float size_to_power(vec2 z, float power) {
    float energy = dot(z, z);
    return power == 2.0 ? energy : power == 1.0 ? sqrt(energy) : energy == 0.0 ? 0.0 : pow(energy, 0.5 * power);
}
