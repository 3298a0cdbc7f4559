// LANES lanes share one row of `args.rows` by `args.width`. Each holds HELD of its quads in registers;
// with HELD of 0, every pass reads them again.
#include "reduce.glsl"

// A row past the last is empty, so that its lanes still join the reductions.
uint row, row_start, row_width, row_place;

void find_row(uint group, uint lane) {
    row = group * (WORKGROUP / LANES) + lane / LANES;
    row_start = row * args.width;
    row_width = row < args.rows ? args.width : 0u;
    row_place = lane % LANES;
}

uint column(uint j) { return 4u * (j * LANES + row_place); }
uint element(uint j) { return row_start + column(j); }
int count(uint j) { return int(row_width - column(j)); }

// `v`, with `outside` for the elements past the row's end.
vec4 inside(uint j, vec4 v, float outside) { return mix(vec4(outside), v, WIDE ? bvec4(count(j) > 0) : first(count(j))); }

#define EACH_QUAD(j) [[unroll]] for (uint j = 0u; HELD > 0u ? j < HELD : count(j) > 0; ++j)

// Declares registers for the row of one buffer, and then gives quad `j` from them or from memory.
#define HOLD(registers, load) \
    vec4 registers[HELD > 0u ? HELD : 1u]; \
    UNROLLED(j, HELD) registers[j] = load(element(j), count(j));
#define QUAD(registers, load, j) (HELD > 0u ? registers[j] : load(element(j), count(j)))
