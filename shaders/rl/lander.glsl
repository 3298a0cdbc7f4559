// A lander as one rigid body on two sprung feet. The world, the masses, the engines, the observation and the reward
// have the figures of Gymnasium's LunarLander-v3. Units are metres, kilograms and seconds.

const float LANDER_INTERVAL = 0.02, LANDER_GRAVITY = 10.0, LANDER_MASS = 4.96, LANDER_INERTIA = 0.915;
const vec2 HALF_WORLD = vec2(10.0, 20.0 / 3.0);
// The ground has a corner every 2 m. The pad is level over the middle three.
const uint CORNERS = 11u;
const float PAD_LEVEL = 10.0 / 3.0, SPACING = 2.0;
// Points of the body are given from the hull's origin, which is what is observed. The first foot is the right one.
const vec2 CENTRE_OF_MASS = vec2(0.0, 0.09), FOOT = vec2(0.87, -0.64);
const vec2 HULL_CORNERS[2] = vec2[](vec2(17.0, -10.0) / 30.0, vec2(14.0, 17.0) / 30.0);
// A leg is a stiff spring that gives way past a force, so a fast landing brings the hull to the ground.
const float LEG_STIFFNESS = 2000.0, LEG_YIELD = 45.0, LEG_DAMPING = 100.0, LEG_STRENGTH = 60.0, LEG_FRICTION = 0.2;
const uint SUBSTEPS = 5u;
// The steps for which it must lie still to have landed.
const float STILL_STEPS = 25.0;

struct Lander {
    // Of the centre of mass, with x = 0 at the pad.
    vec2 position, velocity;
    float angle, spin;
    vec2 contacts;
    float still;
};

// A state holds the lander in three quads, and then the heights of the corners, from `ground_start`.
uint ground_start;

vec2 rotated(vec2 v, vec2 turn) { return turn.y * v + turn.x * vec2(-v.y, v.x); }
float moment_of(vec2 arm, vec2 v) { return arm.x * v.y - arm.y * v.x; }

void push(inout Lander lander, vec2 arm, vec2 impulse) {
    lander.velocity += impulse / LANDER_MASS;
    lander.spin += moment_of(arm, impulse) / LANDER_INERTIA;
}

// How far a point lies under the ground, and the ground's normal there.
float depth_of(vec2 point, out vec2 normal) {
    float along = (point.x + HALF_WORLD.x) / SPACING;
    uint corner = uint(clamp(int(along), 0, int(CORNERS) - 2));
    float left = load_states(ground_start + corner), right = load_states(ground_start + corner + 1u);
    normal = normalize(vec2(left - right, SPACING));
    return (mix(left, right, along - float(corner)) - point.y) * normal.y;
}

vec2 velocity_at(Lander lander, vec2 arm) { return lander.velocity + lander.spin * vec2(-arm.y, arm.x); }
vec2 mirrored(vec2 point, uint side) { return point * vec2(side == 0u ? 1.0 : -1.0, 1.0); }

// Gravity, the legs and friction, for an interval. The feet act at once, since by turns they would rock it for ever.
void stand(inout Lander lander, vec2 turn, float interval) {
    vec2 arms[2], normals[2], supports, grips;
    UNROLLED(i, 2u) {
        arms[i] = rotated(mirrored(FOOT, i) - CENTRE_OF_MASS, turn);
        float depth = depth_of(lander.position + arms[i], normals[i]);
        float force = min(LEG_STIFFNESS * depth, LEG_YIELD) - LEG_DAMPING * dot(velocity_at(lander, arms[i]), normals[i]);
        lander.contacts[i] = float(depth > 0.0);
        supports[i] = lander.contacts[i] * interval * clamp(force, 0.0, LEG_STRENGTH);
    }
    lander.velocity.y -= interval * LANDER_GRAVITY;
    UNROLLED(i, 2u) push(lander, arms[i], supports[i] * normals[i]);
    UNROLLED(i, 2u) {
        vec2 tangent = vec2(normals[i].y, -normals[i].x);
        float mobility = 1.0 / LANDER_MASS + square(moment_of(arms[i], tangent)) / LANDER_INERTIA, most = LEG_FRICTION * supports[i];
        grips[i] = clamp(-0.5 * dot(velocity_at(lander, arms[i]), tangent) / mobility, -most, most);
    }
    UNROLLED(i, 2u) push(lander, arms[i], grips[i] * vec2(normals[i].y, -normals[i].x));
}

// An engine's thrust is opposite to its nozzle's offset, which `scatter` moves at random.
void fire(inout Lander lander, int action, vec2 scatter) {
    vec2 turn = sin_cos(lander.angle), jitter = (2.0 * scatter - 1.0) / 30.0;
    bool lifts = action == 2;
    vec2 nozzle = lifts ? -vec2(jitter.y, 4.0 / 30.0 + 2.0 * jitter.x) : -vec2(0.4 * float(action - 2) + 3.0 * jitter.y, jitter.x);
    vec2 arm = nozzle + vec2(0.0, lifts ? 0.0 : 14.0 / 30.0) - CENTRE_OF_MASS;
    push(lander, rotated(arm, turn), (lifts ? -13.0 : -0.6) * rotated(nozzle, turn));
}

void lander_observe(Lander lander, out vec4 motion, out vec4 stance) {
    vec2 origin = lander.position - rotated(CENTRE_OF_MASS, sin_cos(lander.angle));
    motion = vec4((origin - vec2(0.0, PAD_LEVEL + 0.6)) / HALF_WORLD, lander.velocity * HALF_WORLD * LANDER_INTERVAL);
    stance = vec4(lander.angle, 20.0 * LANDER_INTERVAL * lander.spin, lander.contacts);
}

// The reward is the change in this.
float potential(vec4 motion, vec4 stance) {
    return 10.0 * (stance.z + stance.w) - 100.0 * (length(motion.xy) + length(motion.zw) + abs(stance.x));
}

// Moves it on by a step, and gives whether the hull has hit the ground.
bool lander_advance(inout Lander lander, int action, vec2 scatter) {
    const float interval = LANDER_INTERVAL / float(SUBSTEPS);
    if (action != 0) fire(lander, action, scatter);
    vec2 turn = sin_cos(lander.angle), normal;
    ROLLED(substep, SUBSTEPS) {
        stand(lander, turn, interval);
        lander.position += interval * lander.velocity;
        lander.angle += interval * lander.spin;
        turn = sin_cos(lander.angle);
    }
    lander.still = length(lander.velocity) < 0.01 && abs(lander.spin) < radians(2.0) ? lander.still + 1.0 : 0.0;
    bool crashed = false;
    ROLLED(i, 4u) {
        vec2 corner = mirrored(HULL_CORNERS[i / 2u], i % 2u);
        if (depth_of(lander.position + rotated(corner - CENTRE_OF_MASS, turn), normal) > 0.0) crashed = true;
    }
    return crashed;
}

// Makes new ground, and a lander at the top of the world that has had a random push and a step of free fall.
Lander lander_start(uvec4 draw, uint environment) {
    vec4 heights = vec4(0.0);
    ROLLED(i, CORNERS + 2u) {
        float random = unit_interval(philox(uvec4(environment, 2u + i, draw.zw), draw.xy)).x;
        heights = vec4(heights.yzw, abs(int(i) - 6) <= 2 ? PAD_LEVEL : random * HALF_WORLD.y);
        if (i >= 2u) store_states(ground_start + i - 2u, 0.33 * (heights.y + heights.z + heights.w));
    }
    vec2 force = 2000.0 * unit_interval(philox(uvec4(environment, 1u, draw.zw), draw.xy)).xy - 1000.0;
    vec2 velocity = LANDER_INTERVAL * (force / LANDER_MASS - vec2(0.0, LANDER_GRAVITY));
    return Lander(vec2(0.0, 2.0 * HALF_WORLD.y) + CENTRE_OF_MASS + LANDER_INTERVAL * velocity, velocity, 0.0, 0.0, vec2(0.0), 0.0);
}
