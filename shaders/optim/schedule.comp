#include "math.glsl"

float factor_at(uint step) {
    if (step < args.warmup) return float(step + 1u) / float(args.warmup);
    step -= args.warmup;
    if (DECAY == DECAY_TABLE) return load_factors(min(step, args.period - 1u));
    if (DECAY == DECAY_STEP) return safe_pow(args.factor, float(step / args.period));
    // (1 + cos πt) / 2 is sin²(π(1 − t) / 2), which keeps its precision near the end.
    float left = float(args.period - min(step, args.period)) / float(args.period);
    return args.factor + (1.0 - args.factor) * (DECAY == DECAY_COSINE ? square(sin_cos(0.5 * PI * left).x) : left);
}

void kernel(uint group, uint lane) { store_lr(0u, load_base(0u) * factor_at(load_steps(0u))); }
