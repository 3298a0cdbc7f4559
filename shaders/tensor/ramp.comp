#if T_IS_FLOAT
#define VALUE uintBitsToFloat
#else
#define VALUE T
#endif

T element(uint i) {
    T step = VALUE(args.step);
    return i < args.turn ? VALUE(args.start) + T(i) * step : VALUE(args.end) - T(args.count - 1u - i) * step;
}

void kernel(uint group, uint lane) {
    UNROLLED(j, 4u) {
        uint i = 4u * ((group * 4u + j) * WORKGROUP + lane);
        store4_y(i, int(args.count - i), T4(element(i), element(i + 1u), element(i + 2u), element(i + 3u)));
    }
}
