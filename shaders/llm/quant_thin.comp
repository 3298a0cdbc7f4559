// A product with packed weights on cooperative matrices, for up to ROWS rows of x, as in a step of several sequences.
//
// A workgroup owns COLUMNS rows of the weights and all of k, so there is no split-K to reduce. It stages a long, narrow tile
// of each operand, and its subgroups take a slice of k each. Their sums meet in shared memory at the end. With GATED, half
// of the columns are gates, which lie n rows before the others.
#include "llm/formats.glsl"
#include "llm/gating.glsl"
#include "tensor/narrow.glsl"

#define FRAGMENT_A coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define FRAGMENT_B coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define ACCUMULATOR coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>

// There are as many SLICES as subgroups.
const uint STEPS = TILE_K / MMA_K / SLICES;
const uint FRAGMENTS_M = (ROWS + MMA_M - 1u) / MMA_M, FRAGMENTS_N = (COLUMNS + MMA_N - 1u) / MMA_N;
const uint OUTPUTS = GATED ? COLUMNS / 2u : COLUMNS;
// In vectors of 16 bytes. A line has one of padding against bank conflicts.
const uint LINE = TILE_K / 8u, PITCH = LINE + 1u, STAGED = (ROWS + COLUMNS) * PITCH, PARTIAL = ROWS * COLUMNS / 4u;
const uint X_LOADS = (ROWS * LINE + WORKGROUP - 1u) / WORKGROUP;
const uint LINE_RUNS = (TILE_K + 16u * RUN - 1u) / (16u * RUN), LANE_RUNS = (COLUMNS * LINE_RUNS + WORKGROUP - 1u) / WORKGROUP;
const bool STORED_AS_T = FORMAT == (T_IS_BF16 != 0 ? FORMAT_BF16 : FORMAT_F16);
shared uvec4 tiles[STAGED > SLICES * PARTIAL ? STAGED : SLICES * PARTIAL];

uvec4 next_x[X_LOADS];
Piece next_pieces[LANE_RUNS][RUN];

// Past the edges this repeats the last row or run, which meets zeros of x or is not stored.
void prefetch(uint lane, uint left, uint k) {
    UNROLLED(j, LANE_RUNS) {
        uint at = j * WORKGROUP + lane, c = at / LINE_RUNS % COLUMNS;
        uint row = c / OUTPUTS * args.n + min(left + c % OUTPUTS, args.n - 1u);
        uint run = min(k / (16u * RUN) + at % LINE_RUNS, args.pieces / RUN - 1u);
        UNROLLED(p, RUN) next_pieces[j][p] = decode(row, run * RUN + p);
    }
    UNROLLED(j, X_LOADS) {
        uint at = j * WORKGROUP + lane, row = at / LINE, column = k + at % LINE * 8u;
        next_x[j] = uvec4(0u);
        if (row < args.m && column < 16u * args.pieces) next_x[j] = load16_x(16u * row * args.pieces + column);
    }
}

// Any order of k gives the same product. In this one, lanes that each store a run's vectors hit different banks.
uint place(uint line, uint vector) { return line * PITCH + (vector ^ vector >> 3 & 3u); }

void stage(uint lane) {
    UNROLLED(j, X_LOADS) {
        uint at = j * WORKGROUP + lane;
        if (ROWS * LINE % WORKGROUP == 0u || at < ROWS * LINE) tiles[place(at / LINE, at % LINE)] = next_x[j];
    }
    UNROLLED(j, LANE_RUNS) {
        uint at = j * WORKGROUP + lane;
        if (COLUMNS * LINE_RUNS % WORKGROUP == 0u || at < COLUMNS * LINE_RUNS) UNROLLED(p, RUN) {
            mat4 quads = values(next_pieces[j][p]);
            UNROLLED(i, 2u) {
                uvec4 halves = STORED_AS_T ? next_pieces[j][p].words[i] : uvec4(narrowed(quads[2u * i]), narrowed(quads[2u * i + 1u]));
                tiles[place(ROWS + at / LINE_RUNS, (at % LINE_RUNS * RUN + p) * 2u + i)] = halves;
            }
        }
    }
}

float finished(uint row, uint c, uint weight_row) {
    float sum = HAS_BIAS ? load_bias(weight_row) : 0.0;
    UNROLLED(s, SLICES) sum += uintBitsToFloat(tiles[s * PARTIAL + (row * COLUMNS + c) / 4u][c % 4u]);
    return sum;
}

void kernel(uint group, uint lane) {
    uint left = group * OUTPUTS;
    ACCUMULATOR accumulator[FRAGMENTS_M][FRAGMENTS_N];
    UNROLLED(i, FRAGMENTS_M) UNROLLED(j, FRAGMENTS_N) accumulator[i][j] = ACCUMULATOR(0.0);

    prefetch(lane, left, 0u);
    for (uint k = 0u; k < 16u * args.pieces; k += TILE_K) {
        stage(lane);
        barrier();
        prefetch(lane, left, k + TILE_K);
        UNROLLED(step, STEPS) {
            uint slice = (gl_SubgroupID * STEPS + step) * MMA_K / 8u;
            FRAGMENT_A a[FRAGMENTS_M];
            UNROLLED(i, FRAGMENTS_M) coopMatLoad(a[i], tiles, i * MMA_M * PITCH + slice, PITCH, gl_CooperativeMatrixLayoutRowMajor);
            UNROLLED(j, FRAGMENTS_N) {
                FRAGMENT_B b;
                coopMatLoad(b, tiles, (ROWS + j * MMA_N) * PITCH + slice, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
                UNROLLED(i, FRAGMENTS_M) accumulator[i][j] = coopMatMulAdd(a[i], b, accumulator[i][j]);
            }
        }
        barrier();
    }

    UNROLLED(i, FRAGMENTS_M) UNROLLED(j, FRAGMENTS_N) {
        uint corner = gl_SubgroupID * PARTIAL + (i * MMA_M * COLUMNS + j * MMA_N) / 4u;
        coopMatStore(accumulator[i][j], tiles, corner, COLUMNS / 4u, gl_CooperativeMatrixLayoutRowMajor);
    }
    barrier();
    for (uint i = lane; i < args.m * OUTPUTS; i += WORKGROUP) {
        uint row = i / OUTPUTS, c = i % OUTPUTS, column = left + c, at = row * args.n + column;
        if (column >= args.n) continue;
        float y = finished(row, c, column);
        if (GATED) y = gated(y, finished(row, OUTPUTS + c, args.n + column));
        store_y(at, HAS_RESIDUAL ? y + load_residual(at) : y);
    }
}
