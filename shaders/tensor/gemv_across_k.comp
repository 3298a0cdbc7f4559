// A thin product whose w runs along its columns. LANES lanes own TILE_ROWS rows of 4 columns and share out k, and
// neighbouring lanes take neighbouring columns.
#include "tensor/gemv.glsl"
#include "tensor/matmul_epilogue.glsl"

const uint TEAMS = WORKGROUP / LANES, IN_FLIGHT = TILE_ROWS > 2u ? 4u : 8u;
shared vec4 partial[WORKGROUP];

void kernel(uint group, uint lane) {
    uint team = group * TEAMS + lane % TEAMS, place = lane / TEAMS, quads = ceil_div(args.columns, 4u), column = team % quads * 4u;
    bool exists = find_job(team / quads);
    int count = int(args.columns - column);
    vec4 accumulator[TILE_ROWS];
    UNROLLED(r, TILE_ROWS) accumulator[r] = vec4(0.0);
    for (uint start = k_begin + place; start < k_end; start += LANES * IN_FLIGHT) {
        vec4 w[IN_FLIGHT];
        UNROLLED(j, IN_FLIGHT) w[j] = load4_w(w_start + (start + LANES * j) * args.w_strides[0] + column, start + LANES * j < k_end ? count : 0);
        UNROLLED(j, IN_FLIGHT) if (start + LANES * j < k_end) {
            UNROLLED(r, TILE_ROWS) accumulator[r] += load_x(x_row(r) + (start + LANES * j) * args.x_strides[1]) * w[j];
        }
    }
    ROLLED(row, TILE_ROWS) {
        vec4 sum = vec4(0.0);
        PICK(r, row, TILE_ROWS) sum = accumulator[r];
        [[unroll]] for (uint step = LANES / 2u; step > 0u; step /= 2u) {
            barrier();
            if (place >= step && place < 2u * step) partial[lane] = sum;
            barrier();
            if (place < step) sum += partial[lane + step * TEAMS];
        }
        if (!exists || place > 0u || first_row + row >= args.rows) continue;
        if (SWAPPED) {
            ROLLED(c, 4u) if (int(c) < count) store_element(first_row + row, column + c, sum[c]);
        } else {
            uint i = y_start + (first_row + row) * args.columns + column;
            if (HAS_PARTIALS) store4_partials(i, count, sum); else epilogue(i, 1u, count, sum, load_extras(i, column, 1u, count));
        }
    }
}
