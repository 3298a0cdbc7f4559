#include "nn/pool.glsl"

void pool_quad(Window rows, Window columns) {
    vec4 y = vec4(POOLING == POOLING_MAX ? -INFINITY : 0.0);
    ivec4 winners = ivec4(-1);
    for (uint row = rows.begin; row < rows.end; row += args.dilation[0]) {
        for (uint column = columns.begin; column < columns.end; column += args.dilation[1]) {
            vec4 x = load4_x(PIXEL(args.inputs, row, column));
            if (POOLING != POOLING_MAX) y += weight_in(rows, row) * weight_in(columns, column) * x;
            else UNROLLED(c, 4u) if (winners[c] < 0 || is_nan(x[c]) || !is_nan(y[c]) && x[c] > y[c]) {
                y[c] = x[c];
                winners[c] = int(row * args.inputs[1] + column);
            }
        }
    }
    store4_y(PIXEL(args.outputs, pixel.x, pixel.y), y);
    if (HAS_WINNERS) store4_winners(PIXEL(args.outputs, pixel.x, pixel.y), winners);
}

void kernel(uint group, uint lane) {
    if (!find_pixel(group, lane, args.outputs)) return;
    Window rows = window_of(0u, pixel.x), columns = window_of(1u, pixel.y);
    EACH_QUAD pool_quad(rows, columns);
}
