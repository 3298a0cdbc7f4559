// From the number of a pixel to its place. Pairs are a row and a column.

#define PAIR(array) uvec2(array[0], array[1])

// A divisor with its reciprocal, which turns a division in a loop into a product.
struct Divisor {
    uint value, inverse;
};

Divisor divisor(uint value) { return Divisor(max(value, 1u), 0xffffffffu / max(value, 1u)); }

// The quotient and the remainder. The estimate is at most 1 too small.
uvec2 divide(uint a, Divisor by) {
    uint quotient, low;
    umulExtended(a, by.inverse, quotient, low);
    uint rest = a - quotient * by.value;
    return rest >= by.value ? uvec2(quotient + 1u, rest - by.value) : uvec2(quotient, rest);
}

// The image in the batch, the row and the column.
uvec3 pixel(uint number, Divisor rows, Divisor columns) {
    uvec2 line = divide(number, columns);
    return uvec3(divide(line.x, rows), line.y);
}

uint pixel_number(uint image, uvec2 at, uvec2 size) { return (image * size.x + at.x) * size.y + at.y; }

// A place before the edge has wrapped around, so it is outside too.
bool inside(uvec2 at, uvec2 size) {
    bool down = at.x < size.x, across = at.y < size.y;
    return down && across;
}
