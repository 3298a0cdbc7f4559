// Loads and stores of workgroup-scope matrices (VK_NV_cooperative_matrix2).

// A window of `span` elements at `corner` in a row-major matrix of `size` that starts at element `start`.
// `start` and `stride` are multiples of 16 bytes. A clamped access may hang over the matrix's edge: it loads
// zeros there and stores nothing. A transposed load turns the window's rows into the result's columns.
struct Tile {
    uint start, stride;
    uvec2 size, corner, span;
};

// The mask tells the driver that rows are aligned, so that it uses 16-byte accesses.
#define VK_WINDOW(t, bytes, mode) \
    sliceTensorLayoutNV( \
        setTensorLayoutStrideNV( \
            setTensorLayoutDimensionNV(createTensorLayoutNV(2, mode), t.size.x, t.size.y), t.stride & ~(16u / bytes - 1u), 1), \
        t.corner.x, t.span.x, t.corner.y, t.span.y)
#define VK_CLAMPED(t, bytes) VK_WINDOW(t, bytes, gl_CooperativeMatrixClampModeConstantNV)
#define VK_UNCLAMPED(t, bytes) VK_WINDOW(t, bytes, gl_CooperativeMatrixClampModeUndefinedNV)

#if VK_CHECKED

bool vk_tile(bool writes, uint which, uint contract, uvec2 address, uint bytes, Tile t, bool clamped) {
    uvec2 span = min(t.span, t.size - min(t.corner, t.size));
    uint first = t.start + t.corner.x * t.stride + t.corner.y, size = vk_bounds[which].z;
    uint count = (span.x - 1u) * t.stride + span.y;
    bool aligned = (address.x / bytes | t.start | t.stride) % (16u / bytes) == 0u;
    bool empty = span.x == 0u || span.y == 0u, whole = span == t.span, fits = vk_fits(first, count, size);
    bool inside = (clamped || whole) && (empty || fits);
    uint kind = !aligned ? FAULT_MISALIGNED : writes ? FAULT_WRITE : FAULT_READ;
    vk_raise_if(!(aligned && inside), kind, which, aligned ? max(first, size) : first, size);
    if (VK_AUDIT && aligned && inside) {
        [[dont_unroll]] for (uint k = vk_lane; k < span.x * span.y; k += WORKGROUP) {
            vk_audit(writes, which, contract, first + k / span.y * t.stride + k % span.y);
        }
    }
    return aligned && inside;
}

// Every tile is clamped, and a refused one is a window on a matrix without rows. A branch would cost far more.
#define VK_CHECK_TILE(writes, which, contract, address, bytes, clamped) \
    const bool vk_clamp = true; \
    if (!vk_tile(writes, which, contract, address, bytes, vk_t, clamped)) vk_t.size.x = 0u;

#else

#define VK_CHECK_TILE(writes, which, contract, address, bytes, clamped) bool vk_clamp = clamped;

#endif

#define VK_LOAD_WINDOW(array, bytes, m, window, transposed) \
    if (transposed) coopMatLoadTensorNV(m, array, vk_t.start / (16u / bytes), window, createTensorViewNV(2, false, 1, 0)); \
    else coopMatLoadTensorNV(m, array, vk_t.start / (16u / bytes), window);

#define VK_LOAD_TILE(which, contract, address, array, bytes, m, tile, clamped, transposed) { \
    Tile vk_t = tile; \
    VK_CHECK_TILE(false, which, contract, address, bytes, clamped) \
    if (vk_clamp) { VK_LOAD_WINDOW(array, bytes, m, VK_CLAMPED(vk_t, bytes), transposed) } \
    else { VK_LOAD_WINDOW(array, bytes, m, VK_UNCLAMPED(vk_t, bytes), transposed) } \
}

#define VK_STORE_TILE(which, contract, address, array, bytes, m, tile, clamped) { \
    Tile vk_t = tile; \
    VK_CHECK_TILE(true, which, contract, address, bytes, clamped) \
    if (vk_clamp) coopMatStoreTensorNV(m, array, vk_t.start / (16u / bytes), VK_CLAMPED(vk_t, bytes)); \
    else coopMatStoreTensorNV(m, array, vk_t.start / (16u / bytes), VK_UNCLAMPED(vk_t, bytes)); \
}
