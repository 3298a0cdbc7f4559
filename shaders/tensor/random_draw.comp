void kernel(uint group, uint lane) {
    UNROLLED(i, 4u) store_draw(i, load_state(i));
    uint low = load_state(2u) + 1u;
    store_state(2u, low);
    store_state(3u, load_state(3u) + uint(low == 0u));
}
