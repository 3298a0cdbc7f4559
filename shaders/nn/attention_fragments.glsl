// Attention on cooperative matrices. Each subgroup owns STRIPS strips of MMA_M rows, in registers, and all share the
// other side's two tiles, which are fetched ahead. Loading those tiles' fragments is what bounds the kernel, and each
// serves all strips. With KNOWN_LAYOUT (see tensor/fragment_layout.glsl), fragments are reduced and converted in
// registers; otherwise they pass through the subgroup's scratch memory.
// A subgroup that sees nothing of a tile still works on it. A branch around that costs more in copied registers, and
// lavapipe ends a workgroup early if its subgroups pass different numbers of barriers.
#include "nn/attention_extras.glsl"
#include "tensor/narrow.glsl"

#define FRAGMENT_A coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define FRAGMENT_B coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define ACCUMULATOR coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>
#define ROWS gl_CooperativeMatrixLayoutRowMajor
#define COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define EACH(e, fragment) [[unroll]] for (int e = 0; e < fragment.length(); ++e)
#define EACH_STRIP(s) UNROLLED(s, STRIPS)
// A value of a row needs only one element of each lane, where it is known which elements share a row.
#define OF_ROW(e) (KNOWN_LAYOUT ? e & 4 : e)

// Fragments across the head and across a tile, and the 16-byte vectors of a row.
const uint HEAD_FRAGMENTS = HEAD / MMA_K, TILE_FRAGMENTS = OTHER_TILE / MMA_N, LINE = HEAD / 8u, PITCH = LINE + 1u;
// The registers hold no whole result of a large head, so SLICES workgroups share its columns.
const uint RESULT_FRAGMENTS = HEAD_FRAGMENTS / SLICES;
uint first_column;
const uint LOADS = (OTHER_TILE * LINE + WORKGROUP - 1u) / WORKGROUP;
const uint FIRST = 0u, SECOND = OTHER_TILE * PITCH, SCRATCH_PITCH = MMA_N / 4u + 1u;
shared uvec4 tiles[2u * SECOND], scratch[OWN_TILE / STRIPS * SCRATCH_PITCH];
shared vec4 counting[4];

// The subgroup's first row, and where its scratch memory starts.
uint first_row, own_scratch;
uint strip(const uint s) { return first_row + s * MMA_M; }
uvec4 prefetched[2][LOADS];

void start(uint group, uint lane) {
    first_column = group % SLICES * (HEAD / SLICES);
    seed_dropout();
    first_row = own_start + gl_SubgroupID * STRIPS * MMA_M;
    own_scratch = gl_SubgroupID * MMA_M * SCRATCH_PITCH;
    if (lane < 4u) counting[lane] = vec4(4u * lane + uvec4(0, 1, 2, 3));
}

uvec2 place(uint lane, uint j) { return uvec2((j * WORKGROUP + lane) / LINE, (j * WORKGROUP + lane) % LINE); }
bool in_tile(uvec2 at) { return OTHER_TILE * LINE % WORKGROUP == 0u || at.x < OTHER_TILE; }

// Fetches OTHER_TILE own rows from the head and row `tile` into registers. Outside the tensor there are zeros.
#define FETCH_OWN(lane, which, load16, strides, tile) \
    UNROLLED(j, LOADS) { \
        uvec2 at = place(lane, j); \
        prefetched[which][j] = uvec4(0u); \
        if (in_tile(at) && tile.y + at.x < own_rows && 8u * at.y < args.size) { \
            prefetched[which][j] = load16(row_start(strides, tile.x, tile.y + at.x) + 8u * at.y); \
        } \
    }

// The same for the other side, whose last row and vector repeat instead: they are hidden, or meet the own side's zeros.
#define FETCH_OTHER(lane, which, load16, strides, tile) \
    UNROLLED(j, LOADS) { \
        uvec2 at = place(lane, j); \
        uint line = row_start(strides, tile.x, 0u) + min(8u * at.y, args.size - 8u); \
        prefetched[which][j] = load16(line + min(tile.y + at.x, other_rows - 1u) * strides[2]); \
    }

void stage(uint lane, const uint which) {
    UNROLLED(j, LOADS) {
        uvec2 at = place(lane, j);
        if (in_tile(at)) tiles[which * SECOND + at.x * PITCH + at.y] = prefetched[which][j];
    }
}

// Takes the subgroup's own rows from the `rows` staged ones that start at row `first`, if they are among them.
void take_strips(inout FRAGMENT_A own[STRIPS][HEAD_FRAGMENTS], const uint tile, uint first, const uint rows) {
    EACH_STRIP(s) if (strip(s) - first < rows) {
        UNROLLED(d, HEAD_FRAGMENTS) coopMatLoad(own[s][d], tiles, tile + (strip(s) - first) * PITCH + d * MMA_K / 8u, PITCH, ROWS);
    }
}

// sums = own · tileᵀ, for the tile's fragment `j`.
void scores(out ACCUMULATOR sums[STRIPS], FRAGMENT_A own[STRIPS][HEAD_FRAGMENTS], const uint tile, uint j) {
    EACH_STRIP(s) sums[s] = ACCUMULATOR(0.0);
    UNROLLED(d, HEAD_FRAGMENTS) {
        FRAGMENT_B other;
        coopMatLoad(other, tiles, tile + j * MMA_N * PITCH + d * MMA_K / 8u, PITCH, COLUMNS);
        EACH_STRIP(s) sums[s] = coopMatMulAdd(own[s][d], other, sums[s]);
    }
}

void spill(ACCUMULATOR fragment) {
    subgroupBarrier();
    coopMatStore(fragment, scratch, own_scratch, SCRATCH_PITCH, ROWS);
    subgroupBarrier();
}

vec4 spilled(uint row, uint quad) { return uintBitsToFloat(scratch[own_scratch + row * SCRATCH_PITCH + quad]); }

// The subgroup's lanes share out `count` items.
#define EACH_TRIP(trip, i, count) \
    [[unroll]] for (uint trip = 0u, i = gl_SubgroupInvocationID; trip * SUBGROUP < count; ++trip, i += SUBGROUP) if (i < count)
#define EACH_OF_SUBGROUP(i, count) EACH_TRIP(unused, i, count)

// A value whose upper half is the nearest bf16. A probability has no sign, so one addition that stops at NaN rounds it.
uint rounded_bits(float x, const bool is_probability) {
    return is_probability ? min(floatBitsToUint(x) + 0x8000u, 0x7fffffffu) : floatBitsToUint(rounded(x));
}

FRAGMENT_A as_left_operand(ACCUMULATOR weights, const bool are_probabilities) {
    FRAGMENT_A left;
    if (KNOWN_LAYOUT) {
#if T_IS_BF16
        UNROLLED(e, 4u) {
            uint low = rounded_bits(weights[2u * e], are_probabilities), high = rounded_bits(weights[2u * e + 1u], are_probabilities);
            bf16vec2 both = uintBitsToBFloat16EXT(u16vec2(unpack16(low).y, unpack16(high).y));
            left[2u * e] = both.x;
            left[2u * e + 1u] = both.y;
        }
#else
        EACH(e, weights) left[e] = T_MATRIX(rounded(weights[e]));
#endif
        return left;
    }
    // A device need not list accumulators of halves, so the lanes narrow the weights, eight each.
    const uint VECTORS = MMA_N / 8u, TRIPS = (MMA_M * VECTORS + SUBGROUP - 1u) / SUBGROUP;
    uvec4 narrow[TRIPS];
    spill(weights);
    EACH_TRIP(trip, i, MMA_M * VECTORS) {
        uint row = i / VECTORS, quad = i % VECTORS * 2u;
        narrow[trip] = uvec4(narrowed(spilled(row, quad)), narrowed(spilled(row, quad + 1u)));
    }
    subgroupBarrier();
    EACH_TRIP(trip, i, MMA_M * VECTORS) scratch[own_scratch + i / VECTORS * SCRATCH_PITCH + i % VECTORS] = narrow[trip];
    subgroupBarrier();
    coopMatLoad(left, scratch, own_scratch, SCRATCH_PITCH, ROWS);
    return left;
}

// sums += weights · tile, for the tile's fragment `j`.
void accumulate(inout ACCUMULATOR sums[STRIPS][RESULT_FRAGMENTS], ACCUMULATOR weights[STRIPS], const uint tile, uint j, const bool are_probabilities) {
    FRAGMENT_A left[STRIPS];
    EACH_STRIP(s) left[s] = as_left_operand(weights[s], are_probabilities);
    UNROLLED(d, RESULT_FRAGMENTS) {
        FRAGMENT_B other;
        coopMatLoad(other, tiles, tile + j * MMA_K * PITCH + first_column / 8u + d * MMA_N / 8u, PITCH, ROWS);
        EACH_STRIP(s) sums[s][d] = coopMatMulAdd(left[s], other, sums[s][d]);
    }
}

uvec2 known_place(int e) {
    return uvec2(gl_SubgroupInvocationID / 4u + e / 4 * 8, gl_SubgroupInvocationID % 4u * 2u + e % 2 + e / 2 % 2 * 8);
}

// Runs `body` for each element `e`, with its pair as `at`, of strip `s` and fragment `j` of a tile. Under any layout,
// loads with a stride of 0 tell each element its row and its column.
#define EACH_PAIR(e, at, s, tile, j, body) { \
    ACCUMULATOR rows, columns; \
    if (!KNOWN_LAYOUT) coopMatLoad(rows, counting, 0u, 0u, COLUMNS); \
    if (!KNOWN_LAYOUT) coopMatLoad(columns, counting, 0u, 0u, ROWS); \
    EACH(e, rows) { \
        uvec2 inside = KNOWN_LAYOUT ? known_place(e) : uvec2(rows[e], columns[e]); \
        Pair at = pair(strip(s) + inside.x, tile.x, tile.y + j * MMA_N + inside.y); \
        body; \
    } \
}

// Scores in units of log2.
ACCUMULATOR scaled(ACCUMULATOR products, const uint s, uvec2 tile, uint j) {
    if (CAPPED) EACH(e, products) products[e] = squashed(products[e]);
    if (!HAS_BIAS) return products * score_factor();
    // Both passes must round these alike.
    EACH_PAIR(e, at, s, tile, j, precise float score = fma(products[e], score_factor(), bias_of(at)); products[e] = score)
    return products;
}

// Replaces the elements that may not be seen.
void apply_mask(inout ACCUMULATOR fragment, const uint s, uvec2 tile, uint j) {
    EACH_PAIR(e, at, s, tile, j, if (!visible(at)) fragment[e] = MASKED)
}

// With the known layout, neighbouring lanes swap two columns of each fragment, which leaves four in a row to each.
#define STORE_KNOWN(store4, sums, factor) \
    EACH_STRIP(s) UNROLLED(h, 2u) { \
        uint t = gl_SubgroupInvocationID % 4u, row = strip(s) + gl_SubgroupInvocationID / 4u + 8u * h; \
        uint column = first_column + t / 2u * 4u + t % 2u * 8u, start = result_start(row) + column; \
        int count = row < own_rows ? int(args.size - column) : 0; \
        UNROLLED(d, RESULT_FRAGMENTS) { \
            vec4 own; \
            UNROLLED(c, 4u) own[c] = sums[s][d][4u * h + c]; \
            vec2 got = subgroupShuffleXor(t % 2u == 0u ? own.zw : own.xy, 1u); \
            store4(start + 16u * d, count - int(16u * d), factor * (t % 2u == 0u ? vec4(own.xy, got) : vec4(got, own.zw))); \
        } \
    }

#define STORE(store4, sums, factor) \
    if (KNOWN_LAYOUT) { STORE_KNOWN(store4, sums, factor) } \
    else ROLLED(fragment, STRIPS * RESULT_FRAGMENTS) { \
        PICK(picked, fragment, STRIPS * RESULT_FRAGMENTS) spill(sums[picked / RESULT_FRAGMENTS][picked % RESULT_FRAGMENTS] * factor); \
        EACH_OF_SUBGROUP(i, MMA_M * MMA_N / 4u) { \
            uint row = i / (MMA_N / 4u), quad = i % (MMA_N / 4u), own = first_row + fragment / RESULT_FRAGMENTS * MMA_M + row; \
            uint column = first_column + fragment % RESULT_FRAGMENTS * MMA_N + 4u * quad; \
            store4(result_start(own) + column, own < own_rows ? int(args.size - column) : 0, spilled(row, quad)); \
        } \
    }
