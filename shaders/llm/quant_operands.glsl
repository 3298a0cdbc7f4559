// A product with packed weights, for the GEMM cores: x · wᵀ if B_ALONG_K, and otherwise x · w. Pieces of w are fetched packed,
// and decoded on their way into shared memory. With `bounds`, each group of rows has its own matrix.
#define PIECES_OF_B
const bool A_ALONG_K = true, B_ALIGNED = true;
#include "llm/formats.glsl"
#include "nn/grouped_find.glsl"
#include "tensor/gemm_job.glsl"

const uint LINE_PIECES = (B_ALONG_K ? TILE_K : TILE_N) / 16u, TILE_PIECES = TILE_N * TILE_K / 16u;
const uint LANE_PIECES = (TILE_PIECES + WORKGROUP - 1u) / WORKGROUP;

uint matrix, row_end, y_start;
Piece next_pieces[LANE_PIECES];

void find_job(uint group) {
    uint split = find_tile(group, HAS_BOUNDS ? (ceil_div(args.m, TILE_M) + args.count) * TILE_M : args.m, args.n);
    matrix = 0u;
    row_end = args.m;
    if (HAS_BOUNDS) {
        matrix = group_of_tile(job.row / TILE_M, args.count);
        job.row = load_bounds(2u * matrix) + job.row - load_bounds(2u * matrix + 1u) * TILE_M;
        row_end = load_bounds(2u * matrix + 2u);
    }
    job.k_begin = split * args.k_per_split;
    job.k_end = matrix < args.count ? min(job.k_begin + args.k_per_split, args.k) : 0u;
    y_start = split * args.m * args.n;
}

Run run_a(uint row, uint k) { return Run(min(row, row_end - 1u) * args.k + k, int(job.k_end - k)); }

// The line of the tile for piece `j` of a lane, and the element of that line at which it starts.
uvec2 piece_place(uint lane, uint j) {
    uint piece = j * WORKGROUP + lane;
    return uvec2(piece / LINE_PIECES, piece % LINE_PIECES * 16u);
}

bool has_piece(uint lane, uint j) { return TILE_PIECES % WORKGROUP == 0u || j * WORKGROUP + lane < TILE_PIECES; }

// Past the edges this repeats the last row or piece, which meets zeros of x or is not stored.
void fetch_pieces(uint lane, uint k) {
    uint rows = B_ALONG_K ? args.n : args.k;
    UNROLLED(j, LANE_PIECES) {
        uvec2 at = piece_place(lane, j) + (B_ALONG_K ? uvec2(job.column, k) : uvec2(k, job.column));
        next_pieces[j] = decode(min(matrix, args.count - 1u) * rows + min(at.x, rows - 1u), min(at.y / 16u, args.pieces - 1u));
    }
}

mat4 piece_values(uint j) { return values(next_pieces[j]); }

void store_result(uint row, uint column, const uint step, vec4 sum) {
    uint i = y_start + row * args.n + column;
    int count = row < row_end ? columns_before(args.n, column, step) : 0;
    if (HAS_BIAS) sum += load4_bias(column, step, count);
    if (HAS_RESIDUAL) sum += load4_residual(i, step, count);
    if (HAS_PARTIALS) store4_partials(i, step, count, sum); else store4_y(i, step, count, sum);
}
