// The serial part of the chunked delta rule: S ← M · S + B from chunk to chunk. The columns of S do not mix, so a workgroup
// owns eight of one head, and a lane one row of those. M is stored transposed, so that neighbouring lanes read neighbours.

shared vec4 rows[2u * WORKGROUP];

void kernel(uint group, uint lane) {
    uint parts = ceil_div(args.value_size, 8u), head = group / parts, column = group % parts * 8u;
    uint row = min(lane, args.key_size - 1u), own = (head * args.key_size + row) * args.value_size + column;
    int left = lane < args.key_size ? int(args.value_size - column) : 0;
    vec4 state[2];
    UNROLLED(q, 2u) state[q] = load4_state(own + 4u * q, left - int(4u * q));

    for (uint turn = 0u; turn < args.chunks; ++turn) {
        uint chunk = args.reverse != 0u ? args.chunks - 1u - turn : turn;
        uint at = chunk * args.heads * args.key_size * args.value_size + own;
        barrier();
        UNROLLED(q, 2u) {
            rows[2u * lane + q] = state[q];
            store4_starts(at + 4u * q, left - int(4u * q), state[q]);
            state[q] = load4_added(at + 4u * q, left - int(4u * q));
        }
        barrier();
        uint matrix = (chunk * args.heads + head) * args.key_size;
        for (uint j = 0u; j < args.key_size; ++j) {
            float factor = load_transitions((matrix + j) * args.key_size + row);
            UNROLLED(q, 2u) state[q] += factor * rows[2u * j + q];
        }
    }
    UNROLLED(q, 2u) store4_state(own + 4u * q, left - int(4u * q), state[q]);
}
