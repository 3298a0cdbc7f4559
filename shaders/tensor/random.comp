#include "math.glsl"
#include "philox.glsl"

// Box and Muller. The angles stay in [-π, π], where the built-in functions are bounded.
vec4 normals(vec4 u) {
    vec2 radius = sqrt(max(-2.0 * log(1.0 - u.xz), 0.0)), angle = 2.0 * PI * (u.yw - 0.5);
    return radius.xxyy * vec4(cos(angle.x), sin(angle.x), cos(angle.y), sin(angle.y));
}

// Rounding may carry a value up to the end of the range, which is then wrapped to its start.
float below_end(float value) {
    return T_decode(T_encode(value)) < args.shift + args.scale ? value : args.shift;
}

void kernel(uint group, uint lane) {
    uvec4 draw = load4_draw(0u, 4);
    UNROLLED(j, QUADS) {
        uint quad = (group * QUADS + j) * WORKGROUP + lane;
        vec4 u = unit_interval(random_words(draw, quad));
        vec4 y = args.shift + args.scale * (NORMAL ? normals(u) : u);
        if (!NORMAL) UNROLLED(c, 4u) y[c] = below_end(y[c]);
        store4_y(4u * quad, int(args.count - 4u * quad), y);
    }
}
