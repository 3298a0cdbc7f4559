// Finds an integer sum that has wrapped, whatever the order of its terms. The sum is also taken modulo 2³² − 1, where each
// wrap of 2³² leaves a difference of 1, and there are too few terms for those to add up to the modulus.

uint residue(uint x) { return x; }
uint residue(int x) { return uint(x) - uint(x < 0); }
// Only so that kernels over every type compile.
uint residue(float x) { return 0u; }

// Ones' complement addition.
uint add_residues(uint a, uint b) { return a + b + uint(a + b < a); }

// All ones is another zero.
bool same_residue(uint a, uint b) { return a == b || (a == 0u || b == 0u) && (a | b) == 0xffffffffu; }
