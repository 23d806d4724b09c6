/* A libFuzzer target: device strings, and descriptors of every op. scripts/fuzz runs it.
 *
 * The input steers the choices for a descriptor that starts out consistent and is then damaged. Any
 * descriptor is queried; it is run as well where its tensors truly lie inside their allocations,
 * each of which is exact, so that AddressSanitizer sees a step outside. */
#include <avkern/avkern.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 32, MAX_ELEMENTS = 1 << 14, MAX_INSTRUCTIONS = 1 << 20, SPARE = 2048 * 8 };

typedef struct reader {
    const uint8_t *data;
    size_t size;
} reader;

static unsigned byte(reader *r) {
    return r->size ? (r->size--, *r->data++) : 0;
}

static int64_t odd_number(reader *r) {
    static const int64_t numbers[] = {
        -1, 0, 1, 2, 9, 1025, INT32_MAX, INT64_C(1) << 31, INT64_C(1) << 55, INT64_MAX, INT64_MIN};
    const unsigned choice = byte(r);
    return choice < 128 ? numbers[choice % (sizeof numbers / sizeof *numbers)]
                        : (int64_t)choice - 128;
}

static void draw_shape(reader *r, const char *pattern, int64_t *sizes, avk_tensor *any,
                       avk_tensor *t) {
    if (*pattern == '*') {
        for (int rank = any->dtype ? 0 : (int)(byte(r) % 6); any->rank < rank;)
            any->shape[any->rank++] = 1 + byte(r) % 9;
        any->dtype = AVK_FLOAT32;
        sizes['N' - 'A'] = any->shape[0];
        *t = *any;
        return;
    }
    for (const char *word = pattern; *word; word += strcspn(word, " "), word += *word == ' ') {
        if (*word >= 'A' && !sizes[*word - 'A'])
            sizes[*word - 'A'] = *word == 'N' ? 1 + byte(r) % 2 : 1 + byte(r) % 36;
        t->shape[t->rank++] = *word >= 'A' ? sizes[*word - 'A'] : strtol(word, NULL, 10);
    }
}

/* The bytes that a tensor reaches, or 0 if that is absurd. */
static size_t reach_of(const avk_tensor *t) {
    double last = 0;
    for (int d = 0; d < t->rank && d < AVK_MAX_RANK; d++)
        last += fabs(((double)t->shape[d] - 1) * (double)t->strides[d]);
    return last < MAX_ELEMENTS && t->offset < MAX_ELEMENTS
               ? t->offset + ((size_t)last + 1) * avk_dtype_size(t->dtype)
               : 0;
}

static void damage(reader *r, avk_tensor *t) {
    const unsigned kind = byte(r), d = byte(r) % AVK_MAX_RANK;
    if (kind % 16 == 8 && t->rank > 2) { /* channels last */
        for (int i = 2; i < t->rank; i++) t->strides[i] *= t->shape[1];
        t->strides[1] = 1;
    }
    if (kind % 8 == 1) t->shape[d] = odd_number(r);
    if (kind % 8 == 2) t->strides[d] = odd_number(r);
    if (kind % 8 == 3) t->rank = (int32_t)odd_number(r);
    if (kind % 8 == 4) t->dtype = (int32_t)odd_number(r);
    if (kind % 8 == 5) t->offset = (uint64_t)odd_number(r);
    if (kind % 8 == 6) t->memory = (int32_t)odd_number(r);
    if (kind % 8 == 7) *t = (avk_tensor){0};
}

static void fuzz_descriptor(reader *r, avk_context *context) {
    const avk_op *op = avk_op_at((int)byte(r) % 32);
    if (!op) return;
    char *desc = calloc(1, op->desc_size + SPARE), *memory[MAX_OPERANDS] = {0};
    *(uint64_t *)desc = op->desc_size + (byte(r) == 1 ? (uint64_t)odd_number(r) : 0);
    const avk_dtype dtype = AVK_FLOAT32 + byte(r) % 4;
    int64_t sizes['z' - 'A' + 1] = {0};
    avk_tensor any = {0};
    bool backed = true;
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(op, i)); i++) {
        avk_tensor *t = (avk_tensor *)(desc + operand->offset);
        draw_shape(r, operand->shape, sizes, &any, t);
        *t = avk_host_tensor(NULL, dtype, t->rank, t->shape);
        damage(r, t);
        if (!t->dtype) continue;
        const size_t bytes = reach_of(t), mix = byte(r);
        backed = backed && bytes;
        t->data = memory[i] = malloc(bytes ? bytes : 1);
        for (size_t at = 0; at < bytes; at++)
            memory[i][at] = (char)(mix * (at + 1) + (mix & 1) * (at >> 5));
    }
    const avk_scalar *scalar;
    for (int i = 0; (scalar = avk_scalar_at(op, i)); i++)
        if (scalar->is_integer)
            *(int64_t *)(desc + scalar->offset) = odd_number(r);
        else
            *(double *)(desc + scalar->offset) = (double)odd_number(r) / (double)byte(r);
    const avk_call_options options = {.size = sizeof options,
                                      .kernel = avk_kernel_name(context, op, (int)byte(r) % 8),
                                      .threads = 1};
    avk_plan plan = {.size = sizeof plan};
    const avk_status planned = avk_query(context, op, desc, &options, &plan);
    if (planned != AVK_OK && !*avk_last_error()) abort();
    const bool small = planned != AVK_OK || (plan.instructions < MAX_INSTRUCTIONS &&
                                             plan.operand_bytes < MAX_INSTRUCTIONS);
    if (backed && small && avk_run(context, op, desc, &options) != planned) abort();
    for (int i = 0; i < MAX_OPERANDS; i++) free(memory[i]);
    free(desc);
}

static void fuzz_device_name(const reader *r) {
    char *name = strndup((const char *)r->data, r->size);
    avk_context *context;
    if ((avk_open(name, &context) == AVK_OK) != (context != NULL)) abort();
    avk_close(context);
    free(name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static avk_context *context;
    if (!context && avk_open("cpu", &context) != AVK_OK) abort();
    reader r = {data, size};
    if (byte(&r) == 0xff)
        fuzz_device_name(&r);
    else
        fuzz_descriptor(&r, context);
    return 0;
}
