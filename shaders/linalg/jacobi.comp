// Cyclic two-sided Jacobi in shared memory (Golub and Van Loan, section 8.5). In each step of a round-robin order the rows
// form disjoint pairs, so a team applies all their rotations at once, a lane to each 2 × 2 block.
#include "math.glsl"

const uint PAIRS = SIDE / 2u, TEAMS = WORKGROUP / TEAM;
// Of the geometric mean of the two diagonal elements, which keeps small eigenvalues of a graded matrix accurate.
const float TOLERANCE = 1.2e-7;

shared float a[TEAMS * SIDE * SIDE], vectors[TEAMS * SIDE * SIDE];
shared vec2 rotations[TEAMS * PAIRS];
// One past the last step in which any team turned a pair.
shared uint busy_until;

// The last row stays, and the other `circle` move round.
uvec2 pair_of(uint pair, uint shift, uint circle) {
    uvec2 both = uvec2(shift + pair, shift + circle - pair);
    both = min(both, both - circle);
    return uvec2(both.x, pair == 0u ? circle : both.y);
}

// Rutishauser's form, by the sine and the tangent of half the angle. A small angle then keeps the length.
vec2 rotated(vec2 x, vec2 by) { return x + by.x * vec2(-x.y - by.y * x.x, x.x - by.y * x.y); }

// The rotation that clears the pair's off-diagonal element.
vec2 find_rotation(uint start, uvec2 pair, uint item, bool must_converge) {
    float alpha = a[start + pair.x * (SIDE + 1u)], beta = a[start + pair.y * (SIDE + 1u)];
    float gamma = a[start + pair.x * SIDE + pair.y], sizes = sqrt(abs(alpha)) * sqrt(abs(beta));
    if (!is_finite(gamma) || !is_finite(sizes) || abs(gamma) <= max(TOLERANCE * sizes, 1e-24)) return vec2(0.0);
    if (must_converge && abs(gamma) > max(1e-3 * sizes, args.noise)) raise_fault(FAULT_UNCONVERGED, 0u, item / args.blocks, 0u);
    float scale = max(abs(beta - alpha), abs(gamma)), gap = (beta - alpha) / scale, twice = 2.0 * gamma / scale;
    float tangent = twice / (gap + copy_sign(sqrt(gap * gap + twice * twice), gap)), secant = sqrt(1.0 + tangent * tangent);
    return tangent / vec2(secant, 1.0 + secant);
}

void rotate(uint team, uint own, uint shift, uint circle) {
    uint j = own % PAIRS;
    if (2u * j > circle) return;
    uvec2 columns = pair_of(j, shift, circle);
    vec2 across = rotations[team * PAIRS + j];
    // Every other row of lanes starts with the other column, so that two rows meet in no bank.
    if (own / PAIRS % 2u == 1u) {
        columns = columns.yx;
        across = -across;
    }
    for (uint i = own / PAIRS; 2u * i < circle; i += TEAM / PAIRS) {
        uvec2 rows = pair_of(i, shift, circle);
        uvec4 at = (team * SIDE + rows.xyxy) * SIDE + columns.xxyy;
        vec2 down = rotations[team * PAIRS + i];
        vec4 block = vec4(rotated(vec2(a[at.x], a[at.y]), down), rotated(vec2(a[at.z], a[at.w]), down));
        block = vec4(rotated(block.xz, across), rotated(block.yw, across)).xzyw;
        if (i == j && down.x != 0.0) block = mix(vec4(0.0), block, equal(rows.xyxy, columns.xxyy));
        vec4 turned = vec4(rotated(vec2(vectors[at.x], vectors[at.y]), down), rotated(vec2(vectors[at.z], vectors[at.w]), down));
        UNROLLED(c, 4u) {
            a[at[c]] = block[c];
            vectors[at[c]] = turned[c];
        }
    }
}

void kernel(uint group, uint lane) {
    uint team = lane / TEAM, own = lane % TEAM, item = group * TEAMS + team, start = team * SIDE * SIDE;
    uint side = item < args.batch ? args.len : 0u;
    for (uint i = own; i < SIDE * SIDE; i += TEAM) {
        uint row = i / SIDE, column = i % SIDE;
        a[start + i] = max(row, column) < side ? load_x((item * side + row) * side + column) : 0.0;
        vectors[start + i] = float(row == column);
    }
    if (lane == 0u) busy_until = 0u;
    barrier();

    // An odd side gets a row of zeros, which never turns.
    uint circle = (args.len - 1u) | 1u, shift = 0u;
    ROLLED(step, args.sweeps * circle) {
        if (2u * own < circle) {
            vec2 rotation = find_rotation(start, pair_of(own, shift, circle), item, step >= args.free_sweeps * circle);
            rotations[team * PAIRS + own] = rotation;
            if (rotation.x != 0.0) atomicMax(busy_until, step + 1u);
        }
        barrier();
        uint idle = step + 1u - busy_until;
        if (idle == 0u) rotate(team, own, shift, circle);
        barrier();
        if (idle >= circle) break;
        shift = shift + 1u == circle ? 0u : shift + 1u;
    }

    for (uint i = own; i < SIDE * SIDE; i += TEAM) {
        uint row = i / SIDE, column = i % SIDE;
        if (max(row, column) < side) store_y((item * side + row) * side + column, is_finite(a[start + i]) ? vectors[start + i] : NAN);
    }
}
