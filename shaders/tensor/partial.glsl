// Partial results of any number type T travel as the bits of an f32 or an integer.
#if T_IS_FLOAT
#define BITS floatBitsToUint
#define VALUE uintBitsToFloat
#else
#define BITS uint
#define VALUE T
#endif
