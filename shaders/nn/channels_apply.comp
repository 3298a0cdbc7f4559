#include "nn/channels.glsl"

void kernel(uint group, uint lane) {
    find_strip(group, lane);
    vec4 map[4];
    UNROLLED(plane, 4u) map[plane] = load4_map(in_plane(plane), width);
    for (uint row = first_row; row < end_row; row += IN_FLIGHT * row_step) {
        vec4 x[IN_FLIGHT], dy[IN_FLIGHT];
        UNROLLED(j, IN_FLIGHT) x[j] = load4_x(ROW(row + j * row_step));
        if (HAS_DY) UNROLLED(j, IN_FLIGHT) dy[j] = load4_dy(ROW(row + j * row_step));
        UNROLLED(j, IN_FLIGHT) {
            precise vec4 deviation = x[j] - map[0];
            vec4 y = deviation * map[2] + map[3];
            store4_y(ROW(row + j * row_step), HAS_DY ? y + dy[j] * map[1] : y);
        }
    }
}
