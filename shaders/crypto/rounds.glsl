// The round constants of Keccak-f[1600], from FIPS 202, 3.2.5.

const uint ROUNDS = 24u;

const uint IOTA_LOW[ROUNDS] = {
    0x00000001u, 0x00008082u, 0x0000808au, 0x80008000u, 0x0000808bu, 0x80000001u, 0x80008081u, 0x00008009u,
    0x0000008au, 0x00000088u, 0x80008009u, 0x8000000au, 0x8000808bu, 0x0000008bu, 0x00008089u, 0x00008003u,
    0x00008002u, 0x00000080u, 0x0000800au, 0x8000000au, 0x80008081u, 0x00008080u, 0x80000001u, 0x80008008u,
};
// Only the top bit of a high half is ever set: in the rounds that are set here.
const uint IOTA_HIGH = 0xbbe0ccu;

uvec2 iota(uint turn) { return uvec2(IOTA_LOW[turn], IOTA_HIGH >> turn << 31); }
