// The GEMM on VK_KHR_cooperative_matrix, blocked by workgroup, subgroup and fragment.
//
//   for each TILE_K of k:   stage A[TILE_M, TILE_K] and B[TILE_K, TILE_N] in shared memory
//                           prefetch the next two tiles into registers
//                           for each MMA_K of those:   accumulator[i][j] += a[i] · b[j]
//   epilogue:               each row of fragments goes through shared memory to store_result
//
// A workgroup owns a TILE_M by TILE_N tile of the result, and a subgroup a BLOCK_M by BLOCK_N block of it. Staged tiles
// keep their operand's layout, in lines of 16-byte vectors with one of padding against bank conflicts.
#include "tensor/gemm_job.glsl"
#include "tensor/narrow.glsl"

#define FRAGMENT_A coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define FRAGMENT_B coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#ifndef ACCUMULATOR_TYPE
#define ACCUMULATOR_TYPE float
#endif
#define ACCUMULATOR_OF(type) coopmat<type, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>
#define ACCUMULATOR ACCUMULATOR_OF(ACCUMULATOR_TYPE)

// Each subgroup sums a block of FRAGMENTS_M by FRAGMENTS_N fragments.
const uint SUBGROUPS = WORKGROUP / SUBGROUP, SUBGROUPS_N = SUBGROUPS > SUBGROUPS_M ? SUBGROUPS / SUBGROUPS_M : 1u;
const uint BLOCK_M = TILE_M / SUBGROUPS_M, BLOCK_N = TILE_N / SUBGROUPS_N;
const uint FRAGMENTS_M = (BLOCK_M + MMA_M - 1u) / MMA_M, FRAGMENTS_N = BLOCK_N / MMA_N;

// The vectors in a line of each tile, and its lines.
const uint A_LINE = (A_ALONG_K ? TILE_K : TILE_M) / 8u, A_LINES = A_ALONG_K ? TILE_M : TILE_K;
const uint B_LINE = (B_ALONG_K ? TILE_K : TILE_N) / 8u, B_LINES = B_ALONG_K ? TILE_N : TILE_K;
const uint A_LOADS = (A_LINE * A_LINES + WORKGROUP - 1u) / WORKGROUP, B_LOADS = (B_LINE * B_LINES + WORKGROUP - 1u) / WORKGROUP;
const uint B_START = A_LINES * (A_LINE + 1u), STAGED = B_START + B_LINES * (B_LINE + 1u);
// At the end, each subgroup passes its sums through the same memory, one row of fragments at a time.
const uint STRIP_LINE = BLOCK_N / 4u, STRIP_PITCH = STRIP_LINE + 2u, STRIP = MMA_M * STRIP_PITCH;
const uint LANE_QUADS = (MMA_M * STRIP_LINE + SUBGROUP - 1u) / SUBGROUP;
shared uvec4 tiles[STAGED > SUBGROUPS * STRIP ? STAGED : SUBGROUPS * STRIP];

// A loaded element needs no rounding.
uint bits_of(float x) { return T_IS_BF16 != 0 ? floatBitsToUint(x) >> 16 : packHalf2x16(vec2(x, 0.0)); }

// Eight elements. An aligned operand's runs are whole vectors, or empty.
#define FETCHER(name, load, load16, aligned) \
    uvec4 name(Run run) { \
        uvec4 bits = uvec4(0u); \
        if (aligned && run.count > 0) bits = load16(run.start); \
        if (!aligned) UNROLLED(c, 8u) if (int(c) < run.count) bits[c / 2u] |= bits_of(load(run.start + c)) << c % 2u * 16u; \
        return bits; \
    }
FETCHER(fetch_a, load_a, load16_a, A_ALIGNED)
#ifndef PIECES_OF_B
FETCHER(fetch_b, load_b, load16_b, B_ALIGNED)
#endif

// The line and the vector in it for load `j` of a lane.
uvec2 place(uint lane, uint j, const uint line) { return uvec2(j * (WORKGROUP / line) + lane / line, lane % line); }
uvec2 oriented(uint side, uint k, const bool along_k) { return along_k ? uvec2(side, k) : uvec2(k, side); }
bool in_tile(uvec2 at, const uint line, const uint lines) { return line * lines % WORKGROUP == 0u || at.x < lines; }

uvec4 prefetched_a[A_LOADS], prefetched_b[B_LOADS];

void prefetch(uint lane, uint k) {
    UNROLLED(j, A_LOADS) {
        uvec2 at = place(lane, j, A_LINE);
        at = oriented(at.x, 8u * at.y, A_ALONG_K);
        prefetched_a[j] = fetch_a(run_a(job.row + at.x, k + at.y));
    }
#ifdef PIECES_OF_B
    fetch_pieces(lane, k);
#else
    UNROLLED(j, B_LOADS) {
        uvec2 at = place(lane, j, B_LINE);
        at = oriented(at.x, 8u * at.y, B_ALONG_K);
        prefetched_b[j] = fetch_b(run_b(job.column + at.x, k + at.y));
    }
#endif
}

void stage(uvec4 next, uvec2 at, const uint start, const uint line, const uint lines) {
    if (in_tile(at, line, lines)) tiles[start + at.x * (line + 1u) + at.y] = next;
}

// The layout of a matrix load must be a literal.
#define LOAD(fragment, start, line, at, row_major) \
    if (row_major) coopMatLoad(fragment, tiles, start + at.x * (line + 1u) + at.y / 8u, line + 1u, gl_CooperativeMatrixLayoutRowMajor); \
    else coopMatLoad(fragment, tiles, start + at.x * (line + 1u) + at.y / 8u, line + 1u, gl_CooperativeMatrixLayoutColumnMajor)

// Without wide stores a lane's four sums lie apart, so that neighbouring lanes still write neighbouring elements.
const uint STEP = WIDE ? 1u : STRIP_LINE;

// Whether a lane has all its quads of a strip in flight together. With stores of single elements, or with a fused
// program, that is too much code.
const bool UNROLLS_EPILOGUE = WIDE && !HAS_PROGRAM;

// The row of a strip and the quad in it for turn `j` of a lane. Where its quads share their columns, this form lets the
// driver find those once.
uvec2 strip_place(uint j) {
    uint lane = gl_SubgroupInvocationID, quad = j * SUBGROUP + lane;
    return SUBGROUP % STRIP_LINE == 0u ? uvec2(j * (SUBGROUP / STRIP_LINE) + lane / STRIP_LINE, lane % STRIP_LINE) : uvec2(quad / STRIP_LINE, quad % STRIP_LINE);
}

vec4 strip_quad(uint strip, uvec2 at) {
    uint line = strip + at.x * STRIP_PITCH, place = at.y;
    if (WIDE) return uintBitsToFloat(tiles[line + place]);
    uvec4 bits;
    UNROLLED(c, 4u) bits[c] = tiles[line + (place + c * STEP) / 4u][place % 4u];
    return uintBitsToFloat(bits);
}

// The first three arguments of `store_result`, for a quad of the strip at `corner`.
#define PLACE(corner, at) corner.x + at.x, corner.y + (WIDE ? 4u : 1u) * at.y, STEP
#define IN_STRIP(j) (MMA_M * STRIP_LINE % SUBGROUP == 0u || strip_place(j).x < MMA_M)
#define EACH_QUAD(j) UNROLLED(j, LANE_QUADS) if (IN_STRIP(j))

void kernel(uint group, uint lane) {
    find_job(group);
    uint top = gl_SubgroupID / SUBGROUPS_N * BLOCK_M, left = gl_SubgroupID % SUBGROUPS_N * BLOCK_N;
    ACCUMULATOR accumulator[FRAGMENTS_M][FRAGMENTS_N];
    UNROLLED(i, FRAGMENTS_M) UNROLLED(j, FRAGMENTS_N) accumulator[i][j] = ACCUMULATOR(0.0);

#ifdef TABULATES
    tabulate_tile(lane);
    tabulate_trip(lane, job.k_begin);
    barrier();
    prefetch(lane, job.k_begin);
    barrier();
#else
    prefetch(lane, job.k_begin);
#endif
    for (uint k = job.k_begin; k < job.k_end; k += TILE_K) {
        UNROLLED(j, A_LOADS) stage(prefetched_a[j], place(lane, j, A_LINE), 0u, A_LINE, A_LINES);
#ifdef PIECES_OF_B
        UNROLLED(j, LANE_PIECES) if (has_piece(lane, j)) {
            mat4 quads = piece_values(j);
            uvec2 at = piece_place(lane, j);
            UNROLLED(i, 2u) tiles[B_START + at.x * (B_LINE + 1u) + at.y / 8u + i] = uvec4(narrowed(quads[2u * i]), narrowed(quads[2u * i + 1u]));
        }
#else
        UNROLLED(j, B_LOADS) stage(prefetched_b[j], place(lane, j, B_LINE), B_START, B_LINE, B_LINES);
#endif
#ifdef TABULATES
        tabulate_trip(lane, k + TILE_K);
#endif
        barrier();
        prefetch(lane, k + TILE_K);
        UNROLLED(step, TILE_K / MMA_K) {
            FRAGMENT_A a[FRAGMENTS_M];
            UNROLLED(i, FRAGMENTS_M) {
                uvec2 at = oriented(top + i * MMA_M, step * MMA_K, A_ALONG_K);
                LOAD(a[i], 0u, A_LINE, at, A_ALONG_K);
            }
            UNROLLED(j, FRAGMENTS_N) {
                FRAGMENT_B b;
                uvec2 at = oriented(left + j * MMA_N, step * MMA_K, B_ALONG_K);
                LOAD(b, B_START, B_LINE, at, !B_ALONG_K);
                UNROLLED(i, FRAGMENTS_M) accumulator[i][j] = coopMatMulAdd(a[i], b, accumulator[i][j]);
            }
        }
        barrier();
    }

#ifdef FETCHES_PROGRAM_INPUTS
    uint places[PREFETCHES];
    UNROLLED(j, PREFETCHES) {
        uint sector = j * SUBGROUP + gl_SubgroupInvocationID, row = sector / (BLOCK_N / 16u);
        places[j] = row < BLOCK_M ? result_index(job.row + top + row, job.column + left + sector % (BLOCK_N / 16u) * 16u) : NOWHERE;
    }
    prefetch_inputs(places);
#endif

    // Which lane holds which element is the driver's secret, so the epilogue reads them back by rows.
    uint strip = gl_SubgroupID * STRIP;
    ROLLED(pass, FRAGMENTS_M) {
        uvec2 corner = uvec2(job.row + top + pass * MMA_M, job.column + left);
#ifdef FETCHES_EXTRAS
        Extras extras[LANE_QUADS];
        if (UNROLLS_EPILOGUE) EACH_QUAD(j) extras[j] = fetch_extras(PLACE(corner, strip_place(j)));
#endif
        PICK(i, pass, FRAGMENTS_M) UNROLLED(j, FRAGMENTS_N) {
            coopMatStore(ACCUMULATOR_OF(float)(accumulator[i][j]), tiles, strip + j * MMA_N / 4u, STRIP_PITCH, gl_CooperativeMatrixLayoutRowMajor);
        }
        subgroupBarrier();
#ifdef FETCHES_EXTRAS
        if (UNROLLS_EPILOGUE) {
            vec4 quads[LANE_QUADS];
            EACH_QUAD(j) quads[j] = strip_quad(strip, strip_place(j));
            EACH_QUAD(j) store_result(PLACE(corner, strip_place(j)), quads[j], extras[j]);
        } else
#endif
        ROLLED(j, LANE_QUADS) if (IN_STRIP(j)) store_result(PLACE(corner, strip_place(j)), strip_quad(strip, strip_place(j)));
        subgroupBarrier();
    }
}
