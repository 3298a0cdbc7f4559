// A workgroup takes a strip of the rows of [batches, rows, channels], `across` quads wide. A lane keeps to one quad of
// channels, and takes every `row_step`th row. What belongs to a channel lies in planes of [batches, channels].
const uint IN_FLIGHT = 4u;

uint strip, channel, first_row, end_row, row_step, batch_start;
int width;

void find_strip(uint group, uint lane) {
    uint blocks = ceil_div(args.channels, 4u * args.across), strips = ceil_div(args.rows, args.strip);
    uint column = 4u * (group % blocks * args.across + lane % args.across), batch = group / blocks / strips;
    strip = group / blocks % strips;
    channel = batch * args.channels + column;
    first_row = strip * args.strip + lane / args.across;
    end_row = min((strip + 1u) * args.strip, args.rows);
    row_step = WORKGROUP / args.across;
    batch_start = batch * args.rows * args.channels + column;
    width = int(args.channels - column);
}

uint in_plane(uint plane) { return plane * args.batches * args.channels + channel; }

// The first two arguments of `load4` or `store4`.
#define ROW(row) batch_start + (row) * args.channels, (row) < end_row ? width : 0
