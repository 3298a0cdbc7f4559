// The public matrix of a key: SampleNTT of FIPS 203, and RejNTTPoly of FIPS 204. One invocation a polynomial.
#include "crypto/keccak.glsl"

const uint RATE = 42u;

void kernel(uint group, uint lane) {
    uint entry = group * WORKGROUP + lane, item = entry / (args.rows * args.columns);
    if (item >= args.count) return;
    uint row = entry / args.columns % args.rows, column = entry % args.columns;
    ROLLED(w, RATE) staged(w) = w < 8u ? pack_b8(load4_seeds(item * args.stride + 4u * w, 4)) : 0u;
    staged(8u) = column | row << 8 | 0x1fu << 16;
    staged(RATE - 1u) = 0x80000000u;
    clear_state();
    absorb(RATE);

    // A candidate takes 12 or 24 bits of the stream, and keeps as many as the modulus has.
    uint mask = (2u << findMSB(args.modulus)) - 1u, width = args.modulus < 4096u ? 12u : 24u;
    uvec4 latest = uvec4(0u);
    for (uint found = 0u; found < 256u;) {
        permute();
        stage_state();
        for (uint bit = 0u; bit < 32u * RATE && found < 256u; bit += width) {
            uint w = bit / 32u, shift = bit % 32u;
            uint candidate = (staged(w) >> shift | staged(w + 1u) << 1 << 31u - shift) & mask;
            if (candidate < args.modulus) {
                latest = uvec4(latest.yzw, candidate);
                if (++found % 4u == 0u) store16_matrix(entry * 256u + found - 4u, latest);
            }
        }
    }
}
