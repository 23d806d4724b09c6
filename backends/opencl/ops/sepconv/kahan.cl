// With COMPENSATED, a sum takes its terms in short chains of multiply-adds. Kahan's method carries
// what adding one chain rounds off into the next, which starts from `part`.
#define SETTLE(type, sum, part)                                                                    \
    do {                                                                                           \
        const type next = (sum) + (part);                                                          \
        (part) -= next - (sum), (sum) = next;                                                      \
    } while (0)
