// A pole on a cart, by Euler's method, with the constants of Gymnasium's CartPole-v1. The state is what is observed:
// the position, the velocity, the angle and its rate.

vec4 cart_pole_start(uvec4 words) { return 0.1 * unit_interval(words) - 0.05; }

// Gives whether the episode has ended.
bool cart_pole_advance(inout vec4 state, int action) {
    const float GRAVITY = 9.8, MASS = 1.1, POLE_MASS = 0.1, HALF_POLE = 0.5, FORCE = 10.0, INTERVAL = 0.02;
    vec2 pole = sin_cos(state.z);
    float push = ((action == 1 ? FORCE : -FORCE) + POLE_MASS * HALF_POLE * state.w * state.w * pole.x) / MASS;
    float swing = (GRAVITY * pole.x - pole.y * push) / (HALF_POLE * (4.0 / 3.0 - POLE_MASS / MASS * pole.y * pole.y));
    state += INTERVAL * vec4(state.y, push - POLE_MASS * HALF_POLE / MASS * swing * pole.y, state.w, swing);
    return abs(state.x) > 2.4 || abs(state.z) > radians(12.0);
}
