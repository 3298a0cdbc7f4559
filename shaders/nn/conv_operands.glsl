// A convolution as an implicit GEMM (Chetlur et al., arXiv:1410.0759): im2col happens as the tiles load. A workgroup owns
// one tile of one group's result:
//
//               m         n                k
//   forward     pixels    filters          taps, channels
//   TRANSPOSED  pixels    channels         taps, filters
//   OF_WEIGHT   filters   taps, channels   pixels
//
// Transposed, only some taps reach a pixel, and which ones depends on its place modulo the stride. Each such phase is
// a GEMM of its own, so no time goes on zeros.
#include "nn/conv_pixels.glsl"
#include "tensor/gemm_job.glsl"

const bool A_ALIGNED = true, B_ALIGNED = true, A_ALONG_K = !OF_WEIGHT, B_ALONG_K = !OF_WEIGHT && !TRANSPOSED;

// Which of the convolution's groups this is, and where its split's results start.
uint part, y_start, m, n;
Divisor rows, columns, tap_columns, inner;
// A pixel at `at` reads tap `j` of this product at `at * pace + j * reach + origin` in `source`.
uvec2 source, pace, reach, origin;
// Transposed: the phase, and tap `j` is the weight's `first_tap + j * tap_step`.
uvec2 phase, first_tap, tap_step;

// Along one axis, the taps that reach the phase: the first, their step, and how many.
uvec3 find_taps(uint axis) {
    uint taps = args.taps[axis], stride = args.stride[axis], wanted = (phase[axis] + args.padding[axis]) % stride;
    uint first = 0u, step = 1u;
    while (first < taps && first * args.dilation[axis] % stride != wanted) first = first + 1u < stride ? first + 1u : taps;
    while (step < taps && step * args.dilation[axis] % stride != 0u) ++step;
    return uvec3(first, step, ceil_div(taps - first, step));
}

void find_job(uint group) {
    uvec2 image = PAIR(args.image), stride = PAIR(args.stride), taps = PAIR(args.taps), phases = min(stride, image);
    uvec2 grid = TRANSPOSED ? (image + stride - 1u) / stride : PAIR(args.result);
    uint pixels = args.batch * grid.x * grid.y, patch_size = taps.x * taps.y * args.channels;
    m = OF_WEIGHT ? args.filters : pixels;
    n = OF_WEIGHT ? patch_size : TRANSPOSED ? args.channels : args.filters;
    uint rest = find_tile(group, m, n), split = rest / args.groups % args.split_k;
    part = rest % args.groups;
    y_start = split * args.groups * (TRANSPOSED ? args.batch * image.x * image.y : m) * n;

    source = image;
    pace = stride;
    reach = PAIR(args.dilation);
    origin = -PAIR(args.padding);
    if (TRANSPOSED) {
        rest /= args.groups * args.split_k;
        phase = uvec2(rest / phases.y, rest % phases.y);
        uvec3 down = find_taps(0u), across = find_taps(1u);
        first_tap = uvec2(down.x, across.x);
        tap_step = uvec2(down.y, across.y);
        taps = uvec2(down.z, across.z);
        source = PAIR(args.result);
        pace = uvec2(1u);
        origin = uvec2(ivec2(phase + PAIR(args.padding) - first_tap * reach) / ivec2(stride));
        reach = -(tap_step * reach / stride);
    }
    rows = divisor(grid.x);
    columns = divisor(grid.y);
    tap_columns = divisor(taps.y);
    inner = divisor(TRANSPOSED ? args.filters : args.channels);
    job.k_begin = split * args.k_per_split;
    job.k_end = min(job.k_begin + args.k_per_split, OF_WEIGHT ? pixels : taps.x * taps.y * inner.value);
}

// Channels are padded to whole vectors, so a run is whole or empty.
Run whole_run(uint start, bool live) { return Run(start, live ? 8 : 0); }

// Where a pixel's patch starts in the source, as an element and as a row and a column; and the pixel's row of the result.
uvec4 locate(uint number) {
    uvec3 at = pixel(number, rows, columns);
    uvec2 corner = at.yz * pace + origin, place = at.yz * PAIR(args.stride) + phase;
    if (TRANSPOSED) number = inside(place, PAIR(args.image)) ? pixel_number(at.x, place, PAIR(args.image)) : NOWHERE;
    return uvec4((pixel_number(at.x, corner, source) * args.groups + part) * inner.value, corner, number);
}

// Transposed: the weight's first element for step `k`.
uint locate_weights(uint k) {
    uvec2 tap_and_filter = divide(k, inner), tap = first_tap + divide(tap_and_filter.x, tap_columns) * tap_step;
    return pixel_number(part * args.filters + tap_and_filter.y, tap, PAIR(args.taps)) * n;
}

// The same of element `place` of a patch, from the patch's start.
uvec4 locate_in_patch(uint place) {
    uvec2 tap_and_channel = divide(place, inner), offset = divide(tap_and_channel.x, tap_columns) * reach;
    return uvec4(pixel_number(0u, offset, source) * args.groups * inner.value + tap_and_channel.y, offset, 0u);
}

#ifdef TABULATES
// On matrices, the divisions of each load would take as long as its products. So one lane does them for all.
const uint PIXELS = OF_WEIGHT ? TILE_K : TILE_M, VECTORS = (OF_WEIGHT ? TILE_N : TILE_K) / 8u;
shared uvec4 pixel_table[PIXELS], patch_table[VECTORS];
shared uint weight_table[TILE_K];
uint tabulated_k;

#define EACH_ENTRY(i, lane, count) \
    [[unroll]] for (uint trip = 0u, i = lane; trip * WORKGROUP < count; ++trip, i += WORKGROUP) if (i < count)

// What lies past `end` is put far outside the source, along different axes so that the two cannot cancel.
const uint FAR = 1u << 31;

void tabulate_pixels(uint lane, uint first, uint end) {
    EACH_ENTRY(i, lane, PIXELS) pixel_table[i] = first + i < end ? locate(first + i) : uvec4(0u, FAR, 0u, NOWHERE);
}

void tabulate_patch(uint lane, uint first, uint end) {
    EACH_ENTRY(i, WORKGROUP - 1u - lane, VECTORS) patch_table[i] = first + 8u * i < end ? locate_in_patch(first + 8u * i) : uvec4(0u, 0u, FAR, 0u);
}

void tabulate_tile(uint lane) { if (OF_WEIGHT) tabulate_patch(lane, job.column, n); else tabulate_pixels(lane, job.row, m); }

void tabulate_trip(uint lane, uint k) {
    tabulated_k = k;
    if (OF_WEIGHT) tabulate_pixels(lane, k, job.k_end); else tabulate_patch(lane, k, job.k_end);
    if (TRANSPOSED) EACH_ENTRY(i, lane, TILE_K) weight_table[i] = locate_weights(k + i);
}

uvec4 located(uint number) { return pixel_table[(number - (OF_WEIGHT ? tabulated_k : job.row)) % PIXELS]; }
uvec4 located_in_patch(uint place) { return patch_table[(place - (OF_WEIGHT ? job.column : tabulated_k)) / 8u % VECTORS]; }
uint located_weights(uint k) { return weight_table[(k - tabulated_k) % TILE_K]; }
#define UNLESS_TABULATED(live) true
const uint VECTOR = 8u;
#else
uvec4 located(uint number) { return locate(OF_WEIGHT ? number : min(number, m - 1u)); }
#define located_in_patch locate_in_patch
#define located_weights locate_weights
#define UNLESS_TABULATED(live) (live)
const uint VECTOR = 4u;
#endif

// Element `place` of a pixel's patch. The two parts of the address stay apart, so that one is found only once.
Run patch_run(uint number, uint place, bool live) {
    uvec4 at = located(number) + located_in_patch(place);
    bool there = inside(at.yz, source);
    return whole_run(at.x, UNLESS_TABULATED(live) && there);
}

// Past m or n, the last vector repeats.
Run run_a(uint row, uint k) {
    if (OF_WEIGHT) return whole_run((k * args.groups + part) * m + min(row, m - VECTOR), k < job.k_end);
    return patch_run(row, k, k < job.k_end);
}

Run run_b(uint column, uint k) {
    if (OF_WEIGHT) return patch_run(k, column, k < job.k_end && column < n);
    if (TRANSPOSED) return whole_run(located_weights(k) + min(column, n - VECTOR), k < job.k_end);
    uint start = (part * n + min(column, n - 1u)) * args.taps[0] * args.taps[1] * args.channels;
    return whole_run(start + k, k < job.k_end);
}

#define FETCHES_EXTRAS
#define Extras vec4
vec4 fetch_extras(uint row, uint column, const uint step) {
    return HAS_BIAS ? load4_bias(part * n + column, step, columns_before(n, column, step)) : vec4(0.0);
}

uint result_index(uint row, uint column) {
    uint own = TRANSPOSED ? located(row).w : row;
    bool exists = row < m && own != NOWHERE && column < n;
    return exists ? y_start + (OF_WEIGHT ? part * m + row : own * args.groups + part) * n + column : NOWHERE;
}

void store_result(uint row, uint column, const uint step, vec4 sum, vec4 bias) {
    uint i = result_index(row, column);
    int count = i == NOWHERE ? 0 : columns_before(n, column, step);
    if (HAS_BIAS) sum += bias;
    if (HAS_PARTIALS) store4_partials(i, step, count, sum); else store4_y(i, step, count, sum);
}

void store_result(uint row, uint column, const uint step, vec4 sum) { store_result(row, column, step, sum, fetch_extras(row, column, step)); }
