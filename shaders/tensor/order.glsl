// Compares bits, since a driver may flush subnormals or assume that there are no NaNs. `sign_bit` is the type's, or 0, and a
// float whose size is past `greatest` is unordered.

// As in compare.rs.
const uint LESS = 1u, EQUAL = 2u, GREATER = 4u, UNORDERED = 8u;

// A word that rises with the value, and is the same for both zeros.
uint key(uint bits, const bool floats, uint sign_bit) {
    if (!floats) return bits ^ sign_bit;
    return (bits & sign_bit) != 0u ? sign_bit - (bits ^ sign_bit) : sign_bit + bits;
}

uint outcome(uint a, uint b, const bool floats, uint sign_bit, uint greatest) {
    if (floats && max(a & ~sign_bit, b & ~sign_bit) > greatest) return UNORDERED;
    uvec2 keys = uvec2(key(a, floats, sign_bit), key(b, floats, sign_bit));
    return keys.x < keys.y ? LESS : keys.x == keys.y ? EQUAL : GREATER;
}
