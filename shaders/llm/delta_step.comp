// One token of the gated delta rule (arXiv:2412.06464), with k of unit length and q of length 1 / √size:
//
//   δ = β · (v − α · k·S)      y = α · q·S + (q·k) · δ      S ← α · S + kᵀδ
//
// In that form one reduction serves all, and S is read once. A workgroup owns 32 columns of a head's S, and a lane keeps
// every fourth element of one column in registers. With TILED, the heads of keys take turns and do not serve neighbours.

const uint COLUMNS = 32u, PARTS = WORKGROUP / COLUMNS;
shared vec4 partial_sums[WORKGROUP];
shared float partial_overlaps[WORKGROUP];

void kernel(uint group, uint lane) {
    uint strips = ceil_div(args.value_size, COLUMNS), own = group / strips, head = own % args.heads, row = own / args.heads;
    uint column = group % strips * COLUMNS + lane % COLUMNS, part = lane / COLUMNS, slot = load_slots(row);
    bool works = column < args.value_size && slot != 0xffffffffu && check_index(slot, args.count);
    uint keys_width = args.key_heads * args.key_size, x_start = row * (2u * keys_width + args.heads * args.value_size);
    uint query = x_start + (TILED ? head % args.key_heads : head / (args.heads / args.key_heads)) * args.key_size;
    uint start = (slot * args.heads + head) * args.key_size * args.value_size + column;

    float state[LINES], overlap = 0.0;
    // q·S, k·S, q·q and k·k
    vec4 sums = vec4(0.0);
    UNROLLED(j, LINES) {
        uint line = j * PARTS + part;
        state[j] = works && line < args.key_size ? load_states(start + line * args.value_size) : 0.0;
    }
    UNROLLED(j, LINES) {
        uint line = j * PARTS + part;
        vec2 qk = line < args.key_size ? vec2(load_x(query + line), load_x(query + keys_width + line)) : vec2(0.0);
        sums += qk.xyxy * vec4(state[j], state[j], qk);
        overlap += qk.x * qk.y;
    }
    partial_sums[lane] = sums;
    partial_overlaps[lane] = overlap;
    barrier();
    if (column >= args.value_size) return;
    sums = vec4(0.0);
    overlap = 0.0;
    UNROLLED(p, PARTS) {
        sums += partial_sums[p * COLUMNS + lane % COLUMNS];
        overlap += partial_overlaps[p * COLUMNS + lane % COLUMNS];
    }

    vec2 norms = inversesqrt(sums.zw + args.eps);
    float decay = exp(load_log_decay(own)), value = load_x(x_start + 2u * keys_width + head * args.value_size + column);
    float change = norms.y * load_beta(own) * (value - decay * norms.y * sums.y);
    if (part == 0u) store_y(own * args.value_size + column, norms.x * inversesqrt(float(args.key_size)) * (decay * sums.x + overlap * change));
    UNROLLED(j, LINES) {
        uint line = j * PARTS + part;
        if (works && line < args.key_size) store_states(start + line * args.value_size, decay * state[j] + change * load_x(query + keys_width + line));
    }
}
