// A projection of one token with int8 weights, into a row of a cache.
override LANES: u32 = 64;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> peak: f32;
var<workgroup> partial: array<f32, LANES>;

@compute @workgroup_size(LANES)
fn find_peak(@builtin(local_invocation_index) lane: u32) {
    // Workgroup memory starts as zeros.
    for (var i = lane; i < arrayLength(&x); i += LANES) {
        partial[lane] = max(partial[lane], abs(x[i]));
    }
    for (var step = LANES / 2; step > 0; step /= 2) {
        workgroupBarrier();
        if lane < step { partial[lane] = max(partial[lane], partial[lane + step]); }
    }
    if lane == 0 { peak = partial[0]; }
}

@group(0) @binding(2) var<storage, read> weights: array<u32>;
@group(0) @binding(3) var<storage, read_write> sums: array<i32>;

@compute @workgroup_size(32)
fn multiply(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&sums) { return; }
    let words = arrayLength(&x) / 4;
    var sum = 0;
    for (var i = 0u; i < words; i++) {
        let four = vec4(x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]);
        sum += dot4I8Packed(weights[id.x * words + i], pack4xI8(vec4i(round(four * 64.0 / peak))));
    }
    sums[id.x] = sum;
}

@group(1) @binding(0) var<uniform> position: u32;
@group(1) @binding(1) var<storage, read_write> cache: array<f32>;

@compute @workgroup_size(32)
fn append(@builtin(global_invocation_id) id: vec3u) {
    let width = arrayLength(&sums);
    if id.x < width { cache[position * width + id.x] = f32(sums[id.x]) * peak / 64.0; }
}
