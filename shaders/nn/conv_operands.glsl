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

// Element `place` of a pixel's patch. The two parts of the address stay apart, so that one is found only once.
Run patch_run(uint number, uint place, bool live) {
    uvec3 at = pixel(number, rows, columns);
    uvec2 tap_and_channel = divide(place, inner);
    uvec2 corner = at.yz * pace + origin, offset = divide(tap_and_channel.x, tap_columns) * reach;
    uint pitch = args.groups * inner.value, start = pixel_number(at.x, corner, source) * pitch + part * inner.value;
    bool there = inside(corner + offset, source);
    return whole_run(start + (pixel_number(0u, offset, source) * pitch + tap_and_channel.y), live && there);
}

Run run_a(uint row, uint k) {
    if (OF_WEIGHT) return whole_run((k * args.groups + part) * m + row, k < job.k_end && row < m);
    return patch_run(min(row, m - 1u), k, k < job.k_end);
}

Run run_b(uint column, uint k) {
    if (OF_WEIGHT) return patch_run(k, column, k < job.k_end && column < n);
    uvec2 taps = PAIR(args.taps);
    if (!TRANSPOSED) return whole_run((part * n + min(column, n - 1u)) * taps.x * taps.y * args.channels + k, k < job.k_end);
    uvec2 tap_and_filter = divide(k, inner), tap = first_tap + divide(tap_and_filter.x, tap_columns) * tap_step;
    return whole_run(pixel_number(part * args.filters + tap_and_filter.y, tap, taps) * n + column, k < job.k_end && column < n);
}

void store_result(uint row, uint column, const uint step, vec4 sum) {
    int count = row < m ? columns_before(n, column, step) : 0;
    if (TRANSPOSED) {
        uvec3 at = pixel(row, rows, columns);
        uvec2 place = at.yz * PAIR(args.stride) + phase;
        row = pixel_number(at.x, place, PAIR(args.image));
        if (!inside(place, PAIR(args.image))) count = 0;
    }
    uint i = y_start + (OF_WEIGHT ? part * m + row : row * args.groups + part) * n + column;
    if (HAS_BIAS) sum += load4_bias(part * n + column, step, count);
    if (HAS_PARTIALS) store4_partials(i, step, count, sum); else store4_y(i, step, count, sum);
}
