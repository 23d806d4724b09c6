// An item takes one element, so any strides will do.

__kernel void general(OPERANDS) {
    FOR_EACH_ITEM(item, element_count(in)) {
        long n = item;
        const long x = divmod(&n, in.shape[2]), y = divmod(&n, in.shape[1]);
        step_at(PASS_OPERANDS, n, y, x);
    }
}
