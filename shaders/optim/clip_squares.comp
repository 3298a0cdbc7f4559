#include "reduce.glsl"

void kernel(uint chunk, uint lane) {
    vec4 squares = vec4(0.0);
    UNROLLED(j, CHUNK / (4u * WORKGROUP)) {
        uint i = chunk * CHUNK + 4u * (j * WORKGROUP + lane);
        vec4 x = load4_x(i, int(args.count - i));
        squares += x * x;
    }
    float sum = team_sum(sum4(squares), lane, WORKGROUP);
    if (lane == 0u) store_sums(chunk, sum);
}
