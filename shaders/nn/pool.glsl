// The windows of pooling and resizing, one axis at a time. `sharing` lanes take the quads of a pixel's channels in turn,
// so that each finds the window once for several.
// Neighbouring lanes take what is adjacent in memory: quads, or with CHANNELS_FIRST pixels.
#include "math.glsl"

const bool SLIDES = POOLING == POOLING_MAX || POOLING == POOLING_AVERAGE || POOLING == POOLING_AVERAGE_INSIDE;

// The inputs of one output, with the weight of the first and that of each other one.
struct Window {
    uint begin, end;
    float first, other;
};

float weight_in(Window window, uint i) { return i == window.begin ? window.first : window.other; }

// The quotient and the remainder of (a b + c) / d, where a b may pass 32 bits but no number passes 2^25.
uvec2 divide(uint a, uint b, uint c, uint d) {
    uint below = uint(max(float(a) * float(b) / float(d) - 16.0, 0.0)), rest = a * b + c - below * d;
    return uvec2(below + rest / d, rest % d);
}

Window window_of(const uint axis, uint o) {
    uint inputs = args.inputs[axis], outputs = args.outputs[axis];
    if (SLIDES) {
        // Counted from the start of the padding.
        uint padding = args.padding[axis], step = args.dilation[axis], start = o * args.stride[axis];
        uint stop = min(start + (args.size[axis] - 1u) * step + 1u, inputs + 2u * padding);
        uint begin = start + ceil_div(padding - min(start, padding), step) * step, end = min(stop, inputs + padding);
        float share = 1.0 / float(POOLING == POOLING_AVERAGE ? stop - start : end - begin);
        return Window(begin - padding, end - padding, share, share);
    }
    if (POOLING == POOLING_ADAPTIVE) {
        uint begin = divide(o, inputs, 0u, outputs).x, end = divide(o + 1u, inputs, outputs - 1u, outputs).x;
        return Window(begin, end, 1.0 / float(end - begin), 1.0 / float(end - begin));
    }
    if (POOLING == POOLING_NEAREST) {
        // PyTorch rounds this product to f32, which decides some pixels.
        uint nearest = min(uint(float(o) * uintBitsToFloat(args.ratio_bits[axis])), inputs - 1u);
        return Window(nearest, nearest + 1u, 1.0, 1.0);
    }
    // The place among the inputs, plus one, as a whole number and a fraction of `parts`.
    const bool CORNERS = POOLING == POOLING_BILINEAR_CORNERS;
    uint parts = CORNERS ? max(outputs - 1u, 1u) : 2u * outputs;
    uvec2 place = CORNERS ? divide(o, inputs - 1u, parts, parts) : divide(2u * o + 1u, inputs, outputs, parts);
    uint begin = max(place.x, 1u) - 1u;
    if (place.x == 0u || place.x == inputs || place.y == 0u) return Window(begin, begin + 1u, 1.0, 1.0);
    return Window(begin, begin + 2u, float(parts - place.y) / float(parts), float(place.y) / float(parts));
}

uint image, channel;
uvec2 pixel;
#define EACH_QUAD for (; channel < args.channels; channel += 4u * args.sharing)

// Returns whether this lane has a pixel in images of `size`.
bool find_pixel(uint group, uint lane, uint size[2]) {
    uint quads = args.sharing, area = size[0] * size[1], own = group * WORKGROUP + lane;
    uint inner = CHANNELS_FIRST ? area : quads, outer = CHANNELS_FIRST ? quads : area, rest = own / inner;
    uint place = CHANNELS_FIRST ? own % inner : rest % outer;
    channel = (CHANNELS_FIRST ? rest % outer : own % inner) * 4u;
    pixel = uvec2(place / size[1], place % size[1]);
    image = rest / outer;
    return image < args.batch;
}

uint element(uint size[2], uint row, uint column) {
    if (CHANNELS_FIRST) return ((image * args.channels + channel) * size[0] + row) * size[1] + column;
    return ((image * size[0] + row) * size[1] + column) * args.channels + channel;
}

// The start, the stride and the count of `load4` or `store4`.
#define PIXEL(size, row, column) element(size, row, column), CHANNELS_FIRST ? size[0] * size[1] : 1u, int(args.channels - channel)
