// A lane packs one block. Past the end of a row come zeros.
#include "llm/encode.glsl"

uint row, column;

float value(uint i) { return column + i < args.width ? load_x(row * args.width + column + i) : 0.0; }

void kernel(uint group, uint lane) {
    uint units = args.pieces / BLOCK, unit = (group * WORKGROUP + lane) % units;
    row = (group * WORKGROUP + lane) / units;
    column = 16u * BLOCK * unit;
    if (row < args.rows) encode(row, unit, HAS_PEAKS ? load_peaks(row) : 0.0);
}
