// Memory is the only cost, so the tuned kernel merely gives each item a quad of a row.

__kernel void quads(OPERANDS) {
    const long columns = in.shape[2], row_quads = CEIL_DIV(columns, 4);
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * row_quads) {
        long n = item;
        const long x = 4 * divmod(&n, row_quads), y = divmod(&n, in.shape[1]);
        if (x + 4 <= columns)
            step_at(PASS_OPERANDS, n, y, x, QUAD);
        else
            FOR_ROLLED(long tail = x; tail < columns; tail++)
                step_at(PASS_OPERANDS, n, y, tail, SINGLE);
    }
}
