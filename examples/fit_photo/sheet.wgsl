// Shows a tensor of shape [height, width, 3] in one cell of the sheet.

override WIDTH: u32;
override HEIGHT: u32;

@group(0) @binding(0) var<storage, read> colours: array<f32>;

// One triangle that covers the viewport.
@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index & 1u) * 4.0 - 1.0, f32(index >> 1u) * 4.0 - 1.0, 0.0, 1.0);
}

@fragment
fn colour(@builtin(position) place: vec4f) -> @location(0) vec4f {
    let at = 3u * (u32(place.y) % HEIGHT * WIDTH + u32(place.x) % WIDTH);
    return vec4f(colours[at], colours[at + 1u], colours[at + 2u], 1.0);
}
