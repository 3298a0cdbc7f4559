// A fused program of elementwise steps. The program is its specialisation constants, so the driver folds this
// interpreter into straight code. A lane owns a quad at a time, and holds every value as the bits of its element type.
//
// The first LOADED values are the inputs, of which HOSTED comes from the kernel whose epilogue this is. Step i makes value
// LOADED + i. Both of its constants are four bytes:
//
//   STEP_i     the operation    its function, operator, source kind, accepted outcomes or draw    the result's kind
//   WIRING_i   three operands, each a value or SCALAR: the step's own parameter in `first`, `second` or `third`
//
// Each step uses the source of its own kernel and is rounded as that stores it, so the bits are those of eager execution.
#define IN_SET(low, high, name) ((low & uint(name < 32u) << name % 32u | high & uint(name >= 32u) << name % 32u) != 0u)
#define FUNCTIONS(name) IN_SET(FUNCTIONS_LOW, FUNCTIONS_HIGH, name)
#define OPERATORS(name) IN_SET(OPERATORS_LOW, OPERATORS_HIGH, name)
uint step_function, OPERATOR, FROM, TO;
// A kernel that hosts the program may have a constant of this name.
#define FUNCTION step_function
#include "philox.glsl"
#include "tensor/convert.glsl"
#include "tensor/functions.glsl"
#include "tensor/operators.glsl"
#include "tensor/order.glsl"
#undef FUNCTION

uint byte_of(uint word, const uint place) { return word >> 8u * place & 255u; }

float decoded(uint step, uint bits) {
    return byte_of(step, 2u) == KIND_F32 ? decode_f32(bits) : byte_of(step, 2u) == KIND_F16 ? decode_f16(bits) : decode_bf16(bits);
}

// The driver cannot know that `zero` is 0, so it neither contracts nor simplifies across steps. Other uses take
// `|`, since a second `^` would cancel this one.
uint encoded(uint step, float value) {
    return byte_of(step, 2u) == KIND_F32 ? encode_f32(value) ^ args.zero : byte_of(step, 2u) == KIND_F16 ? encode_exact_f16(value) : encode_exact_bf16(value);
}

uvec4 program_values[LOADED + STEPS];

// A step leaves its result in `a`.
struct Operands {
    uvec4 a, b, c;
    uvec3 scalars;
    bool b_is_scalar;
} of;

uvec4 operand(const uint wiring, const uint place) {
    return byte_of(wiring, place) == SCALAR ? uvec4(of.scalars[place]) : program_values[min(byte_of(wiring, place), LOADED + STEPS - 1u)];
}

void take_operands(const uint i, const uint wiring) {
    of.scalars = uvec3(args.first[i], args.second[i], args.third[i]);
    of = Operands(operand(wiring, 0u), operand(wiring, 1u), operand(wiring, 2u), of.scalars, byte_of(wiring, 1u) == SCALAR);
}

void run_function(const uint step) {
    step_function = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, function_value(decoded(step, of.a[c]), uintBitsToFloat(of.scalars.yz)));
}

void run_function_slope(const uint step) {
    step_function = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, decoded(step, of.b[c]) * function_slope(decoded(step, of.a[c]), uintBitsToFloat(of.scalars.yz)));
}

// A scalar is an f32, whatever the tensor's type. Nor may the driver see that both operands are one value.
float right_of(const uint step, const uint c) { return of.b_is_scalar ? decode_f32(of.b[c]) : decoded(step, of.b[c] | args.zero); }

void run_operator(const uint step) {
    OPERATOR = byte_of(step, 1u);
    UNROLLED(c, 4u) of.a[c] = encoded(step, value(decoded(step, of.a[c]), right_of(step, c)));
}

void run_operator_slope(const uint step) {
    OPERATOR = byte_of(step, 1u);
    uint side = uint(byte_of(step, 0u) == OPERATION_RIGHT_SLOPE);
    UNROLLED(c, 4u) of.a[c] = encoded(step, decoded(step, of.c[c]) * slopes(decoded(step, of.a[c]), right_of(step, c))[side]);
}

void run_cast(const uint step) {
    FROM = byte_of(step, 1u);
    TO = byte_of(step, 2u);
    UNROLLED(c, 4u) of.a[c] = convert(of.a[c]) | args.zero;
    if (TO == KIND_U8) of.a &= 255u;
}

void run_select() { of.a = mix(of.c, of.b, bvec4(of.a)); }

void run_compare(const uint step) {
    bool floats = byte_of(step, 0u) == OPERATION_COMPARE_FLOATS;
    UNROLLED(c, 4u) of.a[c] = uint((outcome(of.a[c], of.b[c], floats, of.scalars.x, of.scalars.z) & byte_of(step, 1u)) != 0u);
}

// Along each axis, the innermost first; in a contiguous tensor; and the elements that are left of its row.
struct Quad {
    uvec4 at;
    uint index;
    int count;
} program_quad;

void run_dropout(const uint step) {
    uvec4 draw = byte_of(step, 1u) == 0u ? load16_draw_0(0u) : load16_draw_1(0u);
    vec4 u = unit_interval(random_words(draw, program_quad.index / 4u));
    vec2 settings = uintBitsToFloat(of.scalars.yz);
    UNROLLED(c, 4u) of.a[c] = encoded(step, u[c] < settings.x ? 0.0 : decoded(step, of.a[c]) * settings.y);
}

// The tests stand at each call, where the runtime sees that they are constant and drops the other calls.
#define IS(step, operation) ((step & 255u) == operation)
#define RUN(i, step, wiring) if (step != 0u) { \
    take_operands(i, wiring); \
    if (IS(step, OPERATION_FUNCTION)) run_function(step); \
    if (IS(step, OPERATION_FUNCTION_SLOPE)) run_function_slope(step); \
    if (IS(step, OPERATION_OPERATOR)) run_operator(step); \
    if (IS(step, OPERATION_LEFT_SLOPE) || IS(step, OPERATION_RIGHT_SLOPE)) run_operator_slope(step); \
    if (IS(step, OPERATION_CAST)) run_cast(step); \
    if (IS(step, OPERATION_SELECT)) run_select(); \
    if (IS(step, OPERATION_COMPARE) || IS(step, OPERATION_COMPARE_FLOATS)) run_compare(step); \
    if (IS(step, OPERATION_DROPOUT)) run_dropout(step); \
    program_values[LOADED + i] = of.a; \
}

// `count` elements from a column of a row. A row past the last has none.
Quad quad_at(uint row, uint column, int count) {
    Quad quad = Quad(uvec4(column, 0u, 0u, 0u), row * args.shape[0] + column, count);
    UNROLLED(axis, 3u) if (args.shape[axis + 1u] > 1u) {
        quad.at[axis + 1u] = row % args.shape[axis + 1u];
        row /= args.shape[axis + 1u];
    }
    if (row != 0u) quad.count = 0;
    return quad;
}

Quad quad_at(uint index, int count) {
    return STRIDED == 0u ? Quad(uvec4(0u), index, count) : quad_at(index / args.shape[0], index % args.shape[0], count);
}

uint offset_of(Quad quad, uint strides[4]) {
    return quad.at.x * strides[0] + quad.at.y * strides[1] + quad.at.z * strides[2] + quad.at.w * strides[3];
}

#define EACH_INPUT(action) \
    action(0, HAS_WORD_0, load4_word_0, args.word_0_strides) action(1, HAS_WORD_1, load4_word_1, args.word_1_strides) \
    action(2, HAS_WORD_2, load4_word_2, args.word_2_strides) action(3, HAS_WORD_3, load4_word_3, args.word_3_strides) \
    action(4, HAS_WORD_4, load4_word_4, args.word_4_strides) action(5, HAS_WORD_5, load4_word_5, args.word_5_strides) \
    action(6, HAS_HALF_0, load4_half_0, args.half_0_strides) action(7, HAS_HALF_1, load4_half_1, args.half_1_strides) \
    action(8, HAS_HALF_2, load4_half_2, args.half_2_strides) action(9, HAS_HALF_3, load4_half_3, args.half_3_strides) \
    action(10, HAS_HALF_4, load4_half_4, args.half_4_strides) action(11, HAS_HALF_5, load4_half_5, args.half_5_strides) \
    action(12, HAS_BYTE_0, load4_byte_0, args.byte_0_strides) action(13, HAS_BYTE_1, load4_byte_1, args.byte_1_strides)

// STRIDED has a bit for each input that is not contiguous.
#define LOAD_INPUT(i, has, load4, strides) if (has) program_values[i] = (STRIDED & 1u << i) != 0u ? \
    load4(offset_of(program_quad, strides), strides[0], program_quad.count) : load4(program_quad.index, program_quad.count);

void run_program(Quad quad) {
    program_quad = quad;
    EACH_INPUT(LOAD_INPUT)
    RUN(0u, STEP_0, WIRING_0) RUN(1u, STEP_1, WIRING_1) RUN(2u, STEP_2, WIRING_2) RUN(3u, STEP_3, WIRING_3)
    RUN(4u, STEP_4, WIRING_4) RUN(5u, STEP_5, WIRING_5) RUN(6u, STEP_6, WIRING_6) RUN(7u, STEP_7, WIRING_7)
    RUN(8u, STEP_8, WIRING_8) RUN(9u, STEP_9, WIRING_9) RUN(10u, STEP_10, WIRING_10) RUN(11u, STEP_11, WIRING_11)
    RUN(12u, STEP_12, WIRING_12) RUN(13u, STEP_13, WIRING_13) RUN(14u, STEP_14, WIRING_14) RUN(15u, STEP_15, WIRING_15)
    RUN(16u, STEP_16, WIRING_16) RUN(17u, STEP_17, WIRING_17) RUN(18u, STEP_18, WIRING_18) RUN(19u, STEP_19, WIRING_19)
    RUN(20u, STEP_20, WIRING_20) RUN(21u, STEP_21, WIRING_21) RUN(22u, STEP_22, WIRING_22) RUN(23u, STEP_23, WIRING_23)
    RUN(24u, STEP_24, WIRING_24) RUN(25u, STEP_25, WIRING_25) RUN(26u, STEP_26, WIRING_26) RUN(27u, STEP_27, WIRING_27)
    RUN(28u, STEP_28, WIRING_28) RUN(29u, STEP_29, WIRING_29) RUN(30u, STEP_30, WIRING_30) RUN(31u, STEP_31, WIRING_31)
    RUN(32u, STEP_32, WIRING_32) RUN(33u, STEP_33, WIRING_33) RUN(34u, STEP_34, WIRING_34) RUN(35u, STEP_35, WIRING_35)
    RUN(36u, STEP_36, WIRING_36) RUN(37u, STEP_37, WIRING_37) RUN(38u, STEP_38, WIRING_38) RUN(39u, STEP_39, WIRING_39)
    if (HAS_WORD_RESULT_0) store4_word_result_0(quad.index, quad.count, program_values[STORED_0]);
    if (HAS_WORD_RESULT_1) store4_word_result_1(quad.index, quad.count, program_values[STORED_1]);
    if (HAS_WORD_RESULT_2) store4_word_result_2(quad.index, quad.count, program_values[STORED_2]);
    if (HAS_WORD_RESULT_3) store4_word_result_3(quad.index, quad.count, program_values[STORED_3]);
    if (HAS_HALF_RESULT_0) store4_half_result_0(quad.index, quad.count, program_values[STORED_4]);
    if (HAS_HALF_RESULT_1) store4_half_result_1(quad.index, quad.count, program_values[STORED_5]);
    if (HAS_HALF_RESULT_2) store4_half_result_2(quad.index, quad.count, program_values[STORED_6]);
    if (HAS_HALF_RESULT_3) store4_half_result_3(quad.index, quad.count, program_values[STORED_7]);
    if (HAS_BYTE_RESULT_0) store4_byte_result_0(quad.index, quad.count, program_values[STORED_8]);
}
