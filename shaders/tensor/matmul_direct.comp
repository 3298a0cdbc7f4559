// The GEMM for B[n][k], and A[m][k] or A[k][m], on a driver whose fragments have the layout of fragment_layout.glsl.
//
// Staging through shared memory is what bounds gemm_matrix.glsl. Here a workgroup owns a 128 by 256 tile, and each of its
// 8 subgroups all 128 rows of its own 32 columns. So no two need the same B, which goes from 16-byte loads straight into
// fragments, and results are stored straight from theirs. Only A is staged, in two buffers, with one barrier a trip.
//
// Workgroups persist: each takes every `workers`th tile, and a tile's last trip prefetches the start of the next. A tile
// at an edge is moved back to lie inside the result, and stores only what is its own, so no load needs a test.
// Under split-K, each stretch of k has its own tiles.
// The loop takes nearly all registers, and small edits move its speed by 10%: read it with tool/sass.py after each.
#include "tensor/fragment_layout.glsl"
#include "tensor/matmul_epilogue.glsl"

const uint TILE_M = 128u, TILE_N = 256u, TILE_K = 64u, FRAGMENTS_M = TILE_M / 16u;
// A trip visits 4 slices of k by 8 fragments of A, each of which is read AHEAD places before its use.
const uint PLACES = 4u * FRAGMENTS_M, AHEAD = 4u, STAGE_AT = 26u, BARRIER_AT = PLACES - AHEAD;
// Along k, line r of shared memory holds row r of every fragment of both buffers, so one vector of padding serves them
// all. Otherwise a line is one step of k.
const uint BUFFER = A_ALONG_K ? 8u * FRAGMENTS_M : 17u * TILE_K, PITCH = A_ALONG_K ? 2u * BUFFER + 1u : 17u;
shared uvec4 staged[A_ALONG_K ? 16u * PITCH : 2u * BUFFER];

// The lane's next elements in a and b.
uint from_a, from_b;
uvec4 prefetched_a[4], prefetched_b[8];
FRAGMENT_A a[AHEAD];

uint tiles_per_split() { return ceil_div(args.m, TILE_M) * ceil_div(args.n, TILE_N); }
uint split_of(uint tile) { return HAS_PARTIALS ? tile / tiles_per_split() : 0u; }

// The first row and column that a tile stores. Tiles run down bands of 8, which share their B in the L2 cache.
uvec2 corner_of(uint tile) {
    tile -= split_of(tile) * tiles_per_split();
    uint across = ceil_div(args.n, TILE_N), top = tile / (8u * across) * 8u, place = tile - top * across;
    uint height = min(8u, ceil_div(args.m, TILE_M) - top);
    return uvec2(top + place % height, place / height) * uvec2(TILE_M, TILE_N);
}

uvec2 moved_inside(uvec2 corner) { return min(corner, uvec2(args.m - TILE_M, args.n - TILE_N)); }

uvec2 first_elements(uint tile, uint lane) {
    uvec2 corner = moved_inside(corner_of(tile));
    uint column = corner.y + lane / 32u * 32u + interleaved(lane % 32u / 4u);
    uint k = split_of(tile) * args.k_per_split;
    uvec2 in_a = A_ALONG_K ? uvec2(corner.x + lane / 8u, k + lane % 8u * 8u) : uvec2(k + lane / 16u, corner.x + lane % 16u * 8u);
    return uvec2(in_a.x * args.a_pitch + in_a.y, column * args.b_pitch + k + lane % 4u * 8u);
}

// Vector e of B is half e % 2 of the trip for block e / 2 of 8 columns. Its first two words serve one slice of k, and
// the rest the next. So a lane's 8 neighbours in k are not where a fragment has them, and A is staged in that order too.
void prefetch() {
    UNROLLED(j, 4u) prefetched_a[j] = load16_ordered_a(from_a + (A_ALONG_K ? 32u : 16u) * j * args.a_pitch, 0u);
    UNROLLED(e, 8u) prefetched_b[e] = load16_ordered_b(from_b + e / 2u * 2u * args.b_pitch, e % 2u * 4u);
}

// Where a lane stages its first vector. Step 8t + 4u + 2w + c of 32 is step 8w + 2t + c of their slice u.
uint first_staged(uint lane) {
    if (A_ALONG_K) return lane / 8u % 16u * PITCH + lane / 128u * 8u + lane % 8u / 4u * 4u;
    uint k = lane / 16u;
    return ((k & 4u) * 4u + (k & 2u) * 4u + (k & 8u) / 4u + (k & 1u)) * PITCH + lane % 16u;
}

// Along k, this transposes the words of each four vectors, with no bank conflict.
void stage(uint first, uint lane) {
    if (A_ALONG_K) { UNROLLED(j, 4u) UNROLLED(w, 4u) staged[first + 16u * j + w][lane % 4u] = prefetched_a[j][w]; }
    else UNROLLED(j, 4u) staged[first + (j % 2u * 4u + j / 2u * 32u) * PITCH] = prefetched_a[j];
}

void read_a(uint base, const uint place) {
    const uint i = place % FRAGMENTS_M, slice = place / FRAGMENTS_M;
    if (A_ALONG_K) coopMatLoad(a[place % AHEAD], staged, base + i * 8u + slice * 2u, PITCH, gl_CooperativeMatrixLayoutRowMajor);
    else coopMatLoad(a[place % AHEAD], staged, base + i * 2u + slice * 16u * PITCH, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
}

#define WORDS(b, slice, block) b[2u * (block) + slice / 2u][slice % 2u * 2u], b[2u * (block) + slice / 2u][slice % 2u * 2u + 1u]

// A macro, since the driver gives up unrolling a loop over the whole trip. Loads start early and are used late, but
// within the trip, since the driver waits at the back edge for any that is in flight.
#define SLICE(slice, accumulator, b, base, other, own_line, lane) { \
    FRAGMENT_B right[2]; \
    UNROLLED(j, 2u) right[j] = fragment_of(uvec4(WORDS(b, slice, 2u * j), WORDS(b, slice, 2u * j + 1u))); \
    UNROLLED(i, FRAGMENTS_M) { \
        const uint place = slice * FRAGMENTS_M + i; \
        if (place == 0u) prefetch(); \
        if (place == STAGE_AT) stage(other + own_line, lane); \
        if (place == BARRIER_AT) { barrier(); base = other; } \
        UNROLLED(j, 2u) accumulator[i][j] = coopMatMulAdd(a[place % AHEAD], right[j], accumulator[i][j]); \
        read_a(base, (place + AHEAD) % PLACES); \
    } \
}

mat2x4 unpacked(uvec4 bits) { return mat2x4(T_unpack(bits.xy), T_unpack(bits.zw)); }
uvec4 packed(mat2x4 values) { return uvec4(T_pack(values[0]), T_pack(values[1])); }

// The lane's part of row `h` of two neighbouring fragments.
mat2x4 eight_of(ACCUMULATOR pair[2], const uint h) {
    mat2x4 sum;
    UNROLLED(c, 8u) sum[c / 4u][c % 4u] = pair[c / 4u][4u * h + c % 4u];
    return sum;
}

#if HAS_PROGRAM
// One copy of the program, in a loop that stays one. With more, the driver moves the accumulators out of the registers.
void store_rows(mat2x4 upper, mat2x4 lower, uvec2 at, uvec2 corner, uint split, uvec4 bias) {
    ROLLED(quad, 4u) {
        vec4 sum = quad < 2u ? (quad == 0u ? upper[0] : upper[1]) : (quad == 2u ? lower[0] : lower[1]);
        uint row = at.x + quad / 2u * 8u, column = at.y + quad % 2u * 4u, i = row * args.n + column;
        if (row >= corner.x && at.y >= corner.y) epilogue(i, 1u, 4, sum, load_extras(i, column, 1u, 4));
    }
}
#else
// Eight neighbours of a row.
void epilogue(uint i, mat2x4 sum, uvec4 bias, uvec4 residual) {
    if (HAS_BIAS) sum += unpacked(bias);
    if (HAS_PREACTIVATION) store16_preactivation(i, packed(sum));
    if (FUNCTION != FUNCTION_IDENTITY) UNROLLED(c, 8u) sum[c / 4u][c % 4u] = function_value(sum[c / 4u][c % 4u], vec2(0.0));
    store16_y(i, packed(HAS_RESIDUAL ? sum + unpacked(residual) : sum));
}

// At `at` and 8 rows below it, unless that belongs to the tile before `corner`.
void store_rows(mat2x4 upper, mat2x4 lower, uvec2 at, uvec2 corner, uint split, uvec4 bias) {
    uvec4 residuals[2];
    UNROLLED(h, 2u) if (HAS_RESIDUAL) residuals[h] = load16_ordered_residual((at.x + 8u * h) * args.n + at.y);
    UNROLLED(h, 2u) if (at.x + 8u * h >= corner.x && at.y >= corner.y) {
        uint i = (split * args.m + at.x + 8u * h) * args.n + at.y;
        mat2x4 sum = h == 0u ? upper : lower;
        if (HAS_PARTIALS) { UNROLLED(j, 2u) store16_partials(i + 4u * j, floatBitsToUint(sum[j])); }
        else epilogue(i, sum, bias, residuals[h]);
    }
}
#endif

void kernel(uint group, uint lane) {
    uint own_line = first_staged(lane), base = 0u, tiles = (HAS_PARTIALS ? args.split_k : 1u) * tiles_per_split();
    uvec2 next = first_elements(group, lane);
    from_a = next.x;
    from_b = next.y;
    prefetch();
    stage(own_line, lane);
    barrier();
    UNROLLED(place, AHEAD) read_a(0u, place);

    [[dont_unroll]] for (uint tile = group; tile < tiles; tile += args.workers) {
        next = first_elements(min(tile + args.workers, tiles - 1u), lane);
        ACCUMULATOR accumulator[FRAGMENTS_M][2];
        UNROLLED(i, FRAGMENTS_M) UNROLLED(j, 2u) accumulator[i][j] = ACCUMULATOR(0.0);
        uint trips = (HAS_PARTIALS ? min(args.k_per_split, args.k - split_of(tile) * args.k_per_split) : args.k) / TILE_K;
        [[dont_unroll]] do {
            --trips;
            uint other = BUFFER - base;
            from_a = trips == 0u ? next.x : from_a + TILE_K * (A_ALONG_K ? 1u : args.a_pitch);
            from_b = trips == 0u ? next.y : from_b + TILE_K;
            uvec4 b[8] = prefetched_b;
            SLICE(0u, accumulator, b, base, other, own_line, lane)
            SLICE(1u, accumulator, b, base, other, own_line, lane)
            SLICE(2u, accumulator, b, base, other, own_line, lane)
            SLICE(3u, accumulator, b, base, other, own_line, lane)
        } while (trips != 0u);

        uvec2 corner = corner_of(tile);
        uvec2 at = moved_inside(corner) + uvec2(lane % 32u / 4u, lane / 32u * 32u + lane % 4u * 8u);
        uvec4 bias = HAS_BIAS ? load16_ordered_bias(at.y) : uvec4(0u);
        uint split = split_of(tile);
#if HAS_PROGRAM
        uint places[PREFETCHES];
        UNROLLED(i, PREFETCHES) places[i] = (at.x + 16u * i + lane % 2u * 8u) * args.n + at.y;
        prefetch_inputs(places);
#endif
        // With a function or a program the body is too large to unroll.
        if (FUNCTION == FUNCTION_IDENTITY && !HAS_PROGRAM) {
            UNROLLED(i, FRAGMENTS_M) store_rows(eight_of(accumulator[i], 0u), eight_of(accumulator[i], 1u), at + uvec2(16u * i, 0u), corner, split, bias);
        } else ROLLED(fragment, FRAGMENTS_M) {
            mat2x4 sums[2];
            PICK(i, fragment, FRAGMENTS_M) UNROLLED(h, 2u) sums[h] = eight_of(accumulator[i], h);
            store_rows(sums[0], sums[1], at + uvec2(16u * fragment, 0u), corner, split, bias);
        }
    }
}
