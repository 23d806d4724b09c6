// Memory is the only cost, so the tuned kernel merely gives each item EACH quads of a row.

#define EACH (ITEM_BYTES / 4 / (int)sizeof(T))

__kernel void quads(OPERANDS, long per_row, int apart) {
    const long columns = in.shape[2];
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * per_row) {
        long n = item;
        const long x = first_of_quads(divmod(&n, per_row), apart, EACH),
                   y = divmod(&n, in.shape[1]);
        if (x + 4 * (EACH - 1) * apart + 4 > columns) {
            FOR_ROLLED(int i = 0; i < 4 * EACH; i++)
                if (x + i / 4 * 4 * apart + i % 4 < columns)
                    step_at(PASS_OPERANDS, n, y, x + i / 4 * 4 * apart + i % 4);
            continue;
        }
        const __global T *ins = AT(in, n, y, 0, 0) + x, *noises = AT(noise, n, y, 0, 0) + x;
        float4 values[EACH], others[EACH];
        FOR_UNROLLED(int q = 0; q < EACH; q++) values[q] = load_quad(ins + 4 * q * apart);
        if (PRESENT(noise))
            FOR_UNROLLED(int q = 0; q < EACH; q++) others[q] = load_quad(noises + 4 * q * apart);
        const float2 by = factors_of(PASS_OPERANDS, n);
        FOR_UNROLLED(int q = 0; q < EACH; q++) {
            const float4 value = (PRESENT(noise) ? values[q] + by.y * others[q] : values[q]) * by.x;
            if (PRESENT(out)) store_quad(AT(out, n, y, 0, 0) + x + 4 * q * apart, value);
            if (PRESENT(noise_out))
                store_quad(AT(noise_out, n, y, 0, 0) + x + 4 * q * apart, value * by.y);
        }
    }
}
