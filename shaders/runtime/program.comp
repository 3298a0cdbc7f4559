// A fused program as a dispatch of its own. A lane takes `trips` quads, each inside one row.
#include "runtime/program.glsl"

void kernel(uint group, uint lane) {
    ROLLED(trip, args.trips) {
        uint number = (group * args.trips + trip) * WORKGROUP + lane, row_quads = (args.shape[0] + 3u) / 4u;
        uint column = 4u * (STRIDED == 0u ? number : number % row_quads);
        int count = int(args.shape[0] - column);
        run_program(STRIDED == 0u ? quad_at(column, count) : quad_at(number / row_quads, column, count));
    }
}
