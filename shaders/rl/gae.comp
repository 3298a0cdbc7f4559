// A lane takes one environment, a run of steps at a time so that their loads are in flight together.

const uint RUN = 4u;

void kernel(uint group, uint lane) {
    uint own = group * WORKGROUP + lane;
    if (own >= args.count) return;
    float advantage = HAS_LATER ? load_later(own) : 0.0;
    for (uint left = args.steps; left > 0u; left -= min(left, RUN)) {
        float values[RUN], errors[RUN];
        bool ends[RUN];
        UNROLLED(j, RUN) {
            uint at = (max(left, j + 1u) - j - 1u) * args.count + own;
            bool terminated = load_terminated(at) != 0u;
            float bootstrap = args.gamma * load_next_value(at);
            values[j] = load_value(at);
            errors[j] = load_reward(at) + (terminated ? 0.0 : bootstrap) - values[j];
            ends[j] = load_truncated(at) != 0u || terminated;
        }
        UNROLLED(j, RUN) if (j < left) {
            advantage = errors[j] + (ends[j] ? 0.0 : args.gamma * args.lambda * advantage);
            store_advantages((left - j - 1u) * args.count + own, advantage);
            store_returns((left - j - 1u) * args.count + own, advantage + values[j]);
        }
    }
}
