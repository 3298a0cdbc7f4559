// For kernels in which a lane takes four neighbouring pixels of one plane, or of all the planes of one image.

uint plane, pixel;
// The pixels from `pixel` to the end of the plane.
int count;

// Returns whether this lane has any.
bool find_quad(uint group, uint lane, uint planes) {
    uint quads = (args.pixels + 3u) / 4u, quad = group * WORKGROUP + lane;
    plane = quad / quads;
    pixel = quad % quads * 4u;
    count = int(args.pixels - pixel);
    return plane < planes;
}
