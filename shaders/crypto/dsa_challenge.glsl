// SampleInBall of FIPS 204. It touches the same addresses whatever the challenge.
#include "crypto/dsa.glsl"

// Two blocks of SHAKE256, which the includer loads. Appendix C allows a bound of 221 bytes or more.
const uint STREAM_WORDS = 68u;
shared uint stream[STREAM_WORDS];
shared uint places[64];

// Leaves the challenge in polynomial `p`, and says whether the stream was long enough.
bool sample_in_ball(uint lane, uint p, uint tau) {
    barrier();
    // An invocation follows one sign through the swaps: it is put at its own j, and moved to i when j comes up again.
    uint i = 256u - tau, own = i + lane, place = 256u;
    for (uint at = 8u; i < 256u && at < 4u * STREAM_WORDS; ++at) {
        uint j = stream[at / 4u] >> at % 4u * 8u & 0xffu;
        if (j > i) continue;
        place = i == own ? j : mix(place, i, place == j);
        ++i;
    }
    if (lane < tau) places[lane] = place;
    barrier();
    uvec2 c = uvec2(0u), n = uvec2(lane, lane + WORKGROUP);
    ROLLED(t, tau) c += uvec2(equal(n, uvec2(places[t]))) * (1u + (stream[t / 32u] >> t % 32u & 1u) * (Q - 2u));
    poly[256u * p + n.x] = c.x;
    poly[256u * p + n.y] = c.y;
    return i == 256u;
}
