// Compares bits, since a driver may flush subnormals or assume that there are no NaNs. `args.sign` is the type's sign
// bit, or 0, and a float whose size is past `args.greatest` is unordered.
#include "tensor/strided.glsl"

// As in compare.rs.
const uint LESS = 1u, EQUAL = 2u, GREATER = 4u, UNORDERED = 8u;

// A word that rises with the value, and is the same for both zeros.
uint key(uint bits) {
    if (!FLOATS) return bits ^ args.sign;
    return (bits & args.sign) != 0u ? args.sign - (bits ^ args.sign) : args.sign + bits;
}

uint outcome(uint a, uint b) {
    if (FLOATS && max(a & ~args.sign, b & ~args.sign) > args.greatest) return UNORDERED;
    return key(a) < key(b) ? LESS : key(a) == key(b) ? EQUAL : GREATER;
}

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    uvec4 a[QUADS], b[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        a[j] = load4_a(PLACE(quads[j], args.a_strides));
        b[j] = HAS_B ? load4_b(PLACE(quads[j], args.b_strides)) : uvec4(args.scalar);
    }
    UNROLLED(j, QUADS) {
        UNROLLED(c, 4u) a[j][c] = uint((outcome(a[j][c], b[j][c]) & args.accepted) != 0u);
        store4_y(quads[j].index, quads[j].count, a[j]);
    }
}
