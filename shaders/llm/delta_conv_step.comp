// A lane owns one channel of one row, and moves its history on by a token. A row that only pads a batch has no slot.
#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, channel = i % args.channels;
    if (i >= args.rows * args.channels) return;
    uint slot = load_slots(i / args.channels), past = args.taps - 1u;
    float input_then = load_x(i), sum = input_then * load_weight(channel * args.taps + past);
    if (slot != 0xffffffffu && check_index(slot, args.count)) {
        for (uint tap = past; tap-- > 0u;) {
            uint at = (slot * past + tap) * args.channels + channel;
            float earlier = load_history(at);
            store_history(at, input_then);
            sum += earlier * load_weight(channel * args.taps + tap);
            input_then = earlier;
        }
    }
    store_y(i, sum * sigmoid(sum));
}
