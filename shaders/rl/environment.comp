// A lane runs one environment.
#include "math.glsl"
#include "philox.glsl"
#include "rl/action.glsl"
#include "rl/cart_pole.glsl"
#include "rl/lander.glsl"

const bool IS_LANDER = WORLD == RLWORLD_LANDER;
const uint SEEN = IS_LANDER ? 2u : 1u;

vec4 cart, seen[2];
Lander lander;

void observe() {
    if (IS_LANDER) lander_observe(lander, seen[0], seen[1]); else seen[0] = cart;
}

// Gives the reward.
float advance(int action, vec2 scatter, out bool ended) {
    if (!IS_LANDER) {
        ended = cart_pole_advance(cart, action);
        observe();
        return 1.0;
    }
    float before = potential(seen[0], seen[1]), fuel = action == 0 ? 0.0 : action == 2 ? 0.3 : 0.03;
    bool crashed = lander_advance(lander, action, scatter), landed = lander.still >= STILL_STEPS;
    observe();
    bool lost = crashed || abs(seen[0].x) >= 1.0;
    ended = lost || landed;
    return lost ? -100.0 : landed ? 100.0 : potential(seen[0], seen[1]) - before - fuel;
}

void kernel(uint group, uint lane) {
    uint own = group * WORKGROUP + lane, start = own * args.state_size, shown = own * args.observed;
    if (own >= args.count) return;
    ground_start = start + 12u;
    cart = load4_states(start, 4);
    if (IS_LANDER) {
        vec4 stance = load4_states(start + 4u, 4);
        lander = Lander(cart.xy, cart.zw, stance.x, stance.y, stance.zw, load_states(start + 8u));
    }
    observe();

    uvec4 draw = HAS_DRAW ? load4_draw(0u, 4) : uvec4(0u);
    vec2 tally = vec2(load_tallies(2u * own), load_tallies(2u * own + 1u));
    bool restart = HAS_DRAW;
    if (HAS_ACTIONS) {
        UNROLLED(q, SEEN) store4_before(shown + 4u * q, 4, seen[q]);
        int action = load_actions(own);
        float reward = 0.0;
        bool ended = false;
        // After a bad action the environment stays as it was.
        if (check_action(action, args.choices)) {
            reward = advance(action, unit_interval(random_words(draw, own)).xy, ended);
            tally += vec2(reward, 1.0);
        }
        bool late = tally.y >= float(args.limit);
        UNROLLED(q, SEEN) store4_after(shown + 4u * q, 4, seen[q]);
        store_reward(own, reward);
        store_terminated(own, uint(ended));
        store_truncated(own, uint(late));
        store_episode_return(own, tally.x);
        store_episode_length(own, int(tally.y));
        restart = ended || late;
    }
    if (restart) {
        if (IS_LANDER) lander = lander_start(draw, own); else cart = cart_pole_start(random_words(draw, own));
        tally = vec2(0.0);
        observe();
    }
    UNROLLED(q, SEEN) store4_observation(shown + 4u * q, 4, seen[q]);
    if (!HAS_DRAW) return;

    UNROLLED(j, 2u) store_tallies(2u * own + j, tally[j]);
    store4_states(start, 4, IS_LANDER ? vec4(lander.position, lander.velocity) : cart);
    if (IS_LANDER) {
        store4_states(start + 4u, 4, vec4(lander.angle, lander.spin, lander.contacts));
        store_states(start + 8u, lander.still);
    }
}
