// Runs a fused program of elementwise steps. The program is its specialisation constants, so the driver folds this
// interpreter into straight code. A lane owns a quad at a time, and holds every value as the bits of its element type.
//
// The first LOADED values are the inputs, and step i makes value LOADED + i. Both of its constants are four bytes:
//
//   STEP_i     the operation    its function, operator, source kind, accepted outcomes or draw    the result's kind
//   WIRING_i   three operands, each a value or SCALAR: the step's own parameter in `first`, `second` or `third`
//
// Each step uses the source of its own kernel and is rounded as that stores it, so the bits are those of eager execution.
#define IN_SET(low, high, name) ((low & uint(name < 32u) << name % 32u | high & uint(name >= 32u) << name % 32u) != 0u)
#define FUNCTIONS(name) IN_SET(FUNCTIONS_LOW, FUNCTIONS_HIGH, name)
#define OPERATORS(name) IN_SET(OPERATORS_LOW, OPERATORS_HIGH, name)
uint FUNCTION, OPERATOR, FROM, TO;
#include "philox.glsl"
#include "tensor/convert.glsl"
#include "tensor/functions.glsl"
#include "tensor/operators.glsl"
#include "tensor/order.glsl"

uint byte_of(uint word, const uint place) { return word >> 8u * place & 255u; }

float decoded(uint step, uint bits) {
    return byte_of(step, 2u) == KIND_F32 ? decode_f32(bits) : byte_of(step, 2u) == KIND_F16 ? decode_f16(bits) : decode_bf16(bits);
}

// The driver cannot know that `zero` is 0, so it neither contracts nor simplifies across steps.
uint encoded(uint step, float value) {
    return byte_of(step, 2u) == KIND_F32 ? encode_f32(value) ^ args.zero : byte_of(step, 2u) == KIND_F16 ? encode_f16(value) : encode_bf16(value);
}

struct Operands {
    uvec4 a, b, c;
    uvec3 scalars;
    bool b_is_scalar;
};

uvec4 run_function(uint step, Operands of) {
    FUNCTION = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, function_value(decoded(step, of.a[c]), uintBitsToFloat(of.scalars.yz)));
    return of.a;
}

uvec4 run_function_slope(uint step, Operands of) {
    FUNCTION = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, decoded(step, of.b[c]) * function_slope(decoded(step, of.a[c]), uintBitsToFloat(of.scalars.yz)));
    return of.a;
}

// A scalar is an f32, whatever the tensor's type. Nor may the driver see that both operands are one value.
float right_of(uint step, Operands of, const uint c) { return of.b_is_scalar ? decode_f32(of.b[c]) : decoded(step, of.b[c] ^ args.zero); }

uvec4 run_operator(uint step, Operands of) {
    OPERATOR = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, value(decoded(step, of.a[c]), right_of(step, of, c)));
    return of.a;
}

uvec4 run_operator_slope(uint step, Operands of, const uint side) {
    OPERATOR = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, decoded(step, of.c[c]) * slopes(decoded(step, of.a[c]), right_of(step, of, c))[side]);
    return of.a;
}

uvec4 run_cast(uint step, Operands of) {
    FROM = byte_of(step, 1u);
    TO = byte_of(step, 2u);
    UNROLLED(c, 4u) of.a[c] = convert(of.a[c]) ^ args.zero;
    return TO == KIND_U8 ? of.a & 255u : of.a;
}

uvec4 run_compare(uint step, Operands of, const bool floats) {
    UNROLLED(c, 4u) of.a[c] = uint((outcome(of.a[c], of.b[c], floats, of.scalars.x, of.scalars.z) & byte_of(step, 1u)) != 0u);
    return of.a;
}

uvec4 run_dropout(uint step, Operands of, uint index) {
    uvec4 draw = byte_of(step, 1u) == 0u ? load16_draw_0(0u) : load16_draw_1(0u);
    vec4 u = unit_interval(random_words(draw, index / 4u));
    vec2 settings = uintBitsToFloat(of.scalars.yz);
    UNROLLED(c, 4u) of.a[c] = encoded(step, u[c] < settings.x ? 0.0 : decoded(step, of.a[c]) * settings.y);
    return of.a;
}

// The tests stand at each call, where the runtime sees that they are constant and drops the other calls.
#define IS(step, operation) ((step & 255u) == operation)
#define OPERAND(values, i, wiring, place, scalars) \
    (byte_of(wiring, place) == SCALAR ? uvec4(scalars[i]) : values[min(byte_of(wiring, place), LOADED + STEPS - 1u)])
#define RUN(values, index, i, step, wiring) if (step != 0u) { \
    Operands of = Operands(OPERAND(values, i, wiring, 0u, args.first), OPERAND(values, i, wiring, 1u, args.second), OPERAND(values, i, wiring, 2u, args.third), \
        uvec3(args.first[i], args.second[i], args.third[i]), byte_of(wiring, 1u) == SCALAR); \
    uvec4 result = of.a; \
    if (IS(step, OPERATION_FUNCTION)) result = run_function(step, of); \
    if (IS(step, OPERATION_FUNCTION_SLOPE)) result = run_function_slope(step, of); \
    if (IS(step, OPERATION_OPERATOR)) result = run_operator(step, of); \
    if (IS(step, OPERATION_LEFT_SLOPE) || IS(step, OPERATION_RIGHT_SLOPE)) result = run_operator_slope(step, of, IS(step, OPERATION_LEFT_SLOPE) ? 0u : 1u); \
    if (IS(step, OPERATION_CAST)) result = run_cast(step, of); \
    if (IS(step, OPERATION_SELECT)) result = mix(of.c, of.b, bvec4(of.a)); \
    if (IS(step, OPERATION_COMPARE) || IS(step, OPERATION_COMPARE_FLOATS)) result = run_compare(step, of, IS(step, OPERATION_COMPARE_FLOATS)); \
    if (IS(step, OPERATION_DROPOUT)) result = run_dropout(step, of, index); \
    values[LOADED + i] = result; \
}

struct Quad {
    // Along each axis, the innermost first; in a contiguous tensor; and the elements that are left of its row.
    uvec4 at;
    uint index;
    int count;
};

Quad locate(uint number) {
    if (STRIDED == 0u) return Quad(uvec4(0u), 4u * number, int(args.shape[0] - 4u * number));
    uint row_quads = (args.shape[0] + 3u) / 4u, row = number / row_quads;
    uvec4 at = uvec4(4u * (number % row_quads), 0u, 0u, 0u);
    uint index = row * args.shape[0] + at.x;
    UNROLLED(axis, 3u) if (args.shape[axis + 1u] > 1u) {
        at[axis + 1u] = row % args.shape[axis + 1u];
        row /= args.shape[axis + 1u];
    }
    return Quad(at, index, row == 0u ? int(args.shape[0] - at.x) : 0);
}

uint offset_of(Quad quad, uint strides[4]) {
    return quad.at.x * strides[0] + quad.at.y * strides[1] + quad.at.z * strides[2] + quad.at.w * strides[3];
}

// STRIDED has a bit for each input that is not contiguous.
#define LOAD(values, quad, i, has, load4, strides) \
    if (has) values[i] = (STRIDED & 1u << i) != 0u ? load4(offset_of(quad, strides), strides[0], quad.count) : load4(quad.index, quad.count);

void kernel(uint group, uint lane) {
    ROLLED(trip, args.trips) {
        Quad quad = locate((group * args.trips + trip) * WORKGROUP + lane);
        uvec4 values[LOADED + STEPS];
        LOAD(values, quad, 0, HAS_WORD_0, load4_word_0, args.word_0_strides)
        LOAD(values, quad, 1, HAS_WORD_1, load4_word_1, args.word_1_strides)
        LOAD(values, quad, 2, HAS_WORD_2, load4_word_2, args.word_2_strides)
        LOAD(values, quad, 3, HAS_WORD_3, load4_word_3, args.word_3_strides)
        LOAD(values, quad, 4, HAS_WORD_4, load4_word_4, args.word_4_strides)
        LOAD(values, quad, 5, HAS_WORD_5, load4_word_5, args.word_5_strides)
        LOAD(values, quad, 6, HAS_WORD_6, load4_word_6, args.word_6_strides)
        LOAD(values, quad, 7, HAS_WORD_7, load4_word_7, args.word_7_strides)
        LOAD(values, quad, 8, HAS_HALF_0, load4_half_0, args.half_0_strides)
        LOAD(values, quad, 9, HAS_HALF_1, load4_half_1, args.half_1_strides)
        LOAD(values, quad, 10, HAS_HALF_2, load4_half_2, args.half_2_strides)
        LOAD(values, quad, 11, HAS_HALF_3, load4_half_3, args.half_3_strides)
        LOAD(values, quad, 12, HAS_HALF_4, load4_half_4, args.half_4_strides)
        LOAD(values, quad, 13, HAS_HALF_5, load4_half_5, args.half_5_strides)
        LOAD(values, quad, 14, HAS_HALF_6, load4_half_6, args.half_6_strides)
        LOAD(values, quad, 15, HAS_HALF_7, load4_half_7, args.half_7_strides)
        LOAD(values, quad, 16, HAS_BYTE_0, load4_byte_0, args.byte_0_strides)
        LOAD(values, quad, 17, HAS_BYTE_1, load4_byte_1, args.byte_1_strides)
        RUN(values, quad.index, 0, STEP_0, WIRING_0) RUN(values, quad.index, 1, STEP_1, WIRING_1)
        RUN(values, quad.index, 2, STEP_2, WIRING_2) RUN(values, quad.index, 3, STEP_3, WIRING_3)
        RUN(values, quad.index, 4, STEP_4, WIRING_4) RUN(values, quad.index, 5, STEP_5, WIRING_5)
        RUN(values, quad.index, 6, STEP_6, WIRING_6) RUN(values, quad.index, 7, STEP_7, WIRING_7)
        RUN(values, quad.index, 8, STEP_8, WIRING_8) RUN(values, quad.index, 9, STEP_9, WIRING_9)
        RUN(values, quad.index, 10, STEP_10, WIRING_10) RUN(values, quad.index, 11, STEP_11, WIRING_11)
        RUN(values, quad.index, 12, STEP_12, WIRING_12) RUN(values, quad.index, 13, STEP_13, WIRING_13)
        RUN(values, quad.index, 14, STEP_14, WIRING_14) RUN(values, quad.index, 15, STEP_15, WIRING_15)
        RUN(values, quad.index, 16, STEP_16, WIRING_16) RUN(values, quad.index, 17, STEP_17, WIRING_17)
        RUN(values, quad.index, 18, STEP_18, WIRING_18) RUN(values, quad.index, 19, STEP_19, WIRING_19)
        RUN(values, quad.index, 20, STEP_20, WIRING_20) RUN(values, quad.index, 21, STEP_21, WIRING_21)
        RUN(values, quad.index, 22, STEP_22, WIRING_22) RUN(values, quad.index, 23, STEP_23, WIRING_23)
        RUN(values, quad.index, 24, STEP_24, WIRING_24) RUN(values, quad.index, 25, STEP_25, WIRING_25)
        RUN(values, quad.index, 26, STEP_26, WIRING_26) RUN(values, quad.index, 27, STEP_27, WIRING_27)
        RUN(values, quad.index, 28, STEP_28, WIRING_28) RUN(values, quad.index, 29, STEP_29, WIRING_29)
        RUN(values, quad.index, 30, STEP_30, WIRING_30) RUN(values, quad.index, 31, STEP_31, WIRING_31)
        RUN(values, quad.index, 32, STEP_32, WIRING_32) RUN(values, quad.index, 33, STEP_33, WIRING_33)
        RUN(values, quad.index, 34, STEP_34, WIRING_34) RUN(values, quad.index, 35, STEP_35, WIRING_35)
        RUN(values, quad.index, 36, STEP_36, WIRING_36) RUN(values, quad.index, 37, STEP_37, WIRING_37)
        RUN(values, quad.index, 38, STEP_38, WIRING_38) RUN(values, quad.index, 39, STEP_39, WIRING_39)
        if (HAS_WORD_RESULT_0) store4_word_result_0(quad.index, quad.count, values[STORED_0]);
        if (HAS_WORD_RESULT_1) store4_word_result_1(quad.index, quad.count, values[STORED_1]);
        if (HAS_WORD_RESULT_2) store4_word_result_2(quad.index, quad.count, values[STORED_2]);
        if (HAS_WORD_RESULT_3) store4_word_result_3(quad.index, quad.count, values[STORED_3]);
        if (HAS_HALF_RESULT_0) store4_half_result_0(quad.index, quad.count, values[STORED_4]);
        if (HAS_HALF_RESULT_1) store4_half_result_1(quad.index, quad.count, values[STORED_5]);
        if (HAS_HALF_RESULT_2) store4_half_result_2(quad.index, quad.count, values[STORED_6]);
        if (HAS_HALF_RESULT_3) store4_half_result_3(quad.index, quad.count, values[STORED_7]);
        if (HAS_BYTE_RESULT_0) store4_byte_result_0(quad.index, quad.count, values[STORED_8]);
        if (HAS_BYTE_RESULT_1) store4_byte_result_1(quad.index, quad.count, values[STORED_9]);
    }
}
