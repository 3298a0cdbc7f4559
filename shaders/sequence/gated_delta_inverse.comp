// Forward substitution, the UT transform of the chunked delta rule: Y[i] = I[i] − Σ A[i][m] · Y[m] over m < i.
// A workgroup owns a matrix, and a lane one column of it. No lane reads another's, so there is no barrier.

shared float triangle[WORKGROUP * (WORKGROUP + 1u) / 2u];

void kernel(uint group, uint lane) {
    if (lane >= args.side) return;
    for (uint i = 0u; i < args.side; ++i) {
        uint row = (group * args.side + i) * args.side;
        float y = i == lane ? 1.0 : 0.0;
        for (uint m = 0u; m < i; ++m) {
            float a = load_a(row + m);
            if (m >= lane) y -= a * triangle[m * (m + 1u) / 2u + lane];
        }
        if (i >= lane) triangle[i * (i + 1u) / 2u + lane] = y;
        store_y(row + lane, y);
    }
}
