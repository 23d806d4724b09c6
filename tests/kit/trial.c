#include "tests/kit/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUARD = 1024,  /* bytes; a multiple of every alignment that a kernel may want */
    POISON = 0xff, /* bytes of this are a NaN in every type */
    WORKSPACE = MAX_OPERANDS,
    MAX_BLOCKS
};

const char *layout_name(layout which) {
    static const char *const names[] = {"dense",         "offset",    "padded",  "ragged",
                                        "channels last", "scrambled", "crossed", "staged"};
    return names[which];
}

/* An allocation, with images of it from before and after the call. */
typedef struct block {
    size_t bytes;
    bool on_host;
    char *before, *after;
    avk_tensor memory;
    kept_block *kept; /* lends the memory, if set */
} block;

typedef struct scene {
    block blocks[MAX_BLOCKS];
    int block_of[MAX_BLOCKS];
    void *desc;
} scene;

static void order_dims(const avk_tensor *t, layout which, int salt, int *slowest_first) {
    const int rank = t->rank;
    for (int d = 0; d < rank; d++) {
        int dim = d;
        if (which == LAYOUT_PADDED && d < rank - 1) dim = rank - 2 - d;
        if (which == LAYOUT_CHANNELS_LAST && d > 0) dim = d == rank - 1 ? 1 : d + 1;
        if (which == LAYOUT_SCRAMBLED) dim = (salt % 2 ? d + salt : rank - 1 - d + salt) % rank;
        if (which == LAYOUT_CROSSED && salt == 0) dim = rank - 1 - d;
        slowest_first[d] = dim;
    }
}

/* Sets the strides and the offset, and returns the bytes up to the last element's end. */
static size_t lay_out(avk_tensor *t, layout which, int salt, int repeated) {
    int order[AVK_MAX_RANK] = {0};
    order_dims(t, which, salt, order);
    const bool ragged = which == LAYOUT_RAGGED || which == LAYOUT_STAGED;
    int64_t stride = which == LAYOUT_SCRAMBLED ? 2 : 1, last = 0;
    for (int at = AVK_MAX_RANK - 1; at >= 0; at--) {
        if (at >= t->rank) continue;
        const int d = order[at];
        t->strides[d] = repeated >> d & 1 ? 0 : stride;
        if (t->strides[d] == 0) continue;
        last += (t->shape[d] - 1) * stride;
        stride *= t->shape[d];
        if (which == LAYOUT_PADDED && at == t->rank - 1) stride = (stride / 16 + 1) * 16;
        if (ragged && at >= t->rank - 2) stride += 1 + salt % 3;
    }
    const size_t size = avk_dtype_size(t->dtype);
    t->offset = which == LAYOUT_OFFSET || ragged ? size * (size_t)(1 + salt % 7) : 0;
    return avk_element_count(t) ? t->offset + (size_t)(last + 1) * size : t->offset;
}

/* Reserves room in a block and returns its start. */
static size_t reserve(scene *s, const trial *t, int slot, bool on_host, size_t bytes) {
    s->block_of[slot] = t->isolate ? slot : on_host;
    block *b = &s->blocks[s->block_of[slot]];
    b->on_host = on_host;
    const size_t guard = t->isolate ? 0 : GUARD;
    const size_t start = (b->bytes + guard + GUARD - 1) / GUARD * GUARD;
    b->bytes = (start + bytes + guard + 1) / 2 * 2;
    return start;
}

typedef enum direction { TO_IMAGE, FROM_IMAGE } direction;

/* Inlined for each size, so that an element is one move and not a call. */
static inline void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

static void move_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int64_t size) {
    if (to_step == size && from_step == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 2)
        copy_row(to, to_step, from, from_step, count, 2);
    else if (size == 4)
        copy_row(to, to_step, from, from_step, count, 4);
    else
        copy_row(to, to_step, from, from_step, count, 8);
}

static void move_elements(direction way, char *image, const avk_tensor *laid, char *dense) {
    const int64_t size = (int64_t)avk_dtype_size(laid->dtype), count = avk_element_count(laid);
    int last = laid->rank - 1;
    while (last > 0 && laid->shape[last] == 1) last--;
    const int64_t length = last < 0 ? 1 : laid->shape[last],
                  step = last < 0 ? size : laid->strides[last] * size;
    int64_t index[AVK_MAX_RANK] = {0}, place = 0;
    for (int64_t i = 0; i < count; i += length, dense += length * size) {
        char *row = image + laid->offset + place * size;
        if (way == TO_IMAGE)
            move_row(row, step, dense, size, length, size);
        else
            move_row(dense, size, row, step, length, size);
        for (int d = last; d-- > 0;) {
            place += laid->strides[d];
            if (++index[d] < laid->shape[d]) break;
            place -= laid->strides[d] * laid->shape[d];
            index[d] = 0;
        }
    }
}

static int index_of(const avk_op *op, const char *name) {
    int index = 0;
    while (strcmp(avk_operand_at(op, index)->name, name) != 0) index++;
    return index;
}

static void arrange(scene *s, const trial *t, const problem *p) {
    s->desc = memcpy(must_alloc(p->op->desc_size), p->desc, p->op->desc_size);
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(p->op, i)); i++) {
        avk_tensor *tensor = tensor_in(s->desc, operand);
        if (t->left_out >> i & 1) *tensor = (avk_tensor){0};
        if (!tensor->dtype) continue;
        if (runs_in_place(p, operand)) {
            *tensor = *tensor_in(s->desc, operand_named(p->op, operand->may_be));
            s->block_of[i] = s->block_of[index_of(p->op, operand->may_be)];
            continue;
        }
        const size_t bytes =
            lay_out(tensor, t->layout, i, (int)operand_setting(p, operand, "broadcast"));
        tensor->offset += reserve(s, t, i, t->layout == LAYOUT_STAGED && i % 2 == 0, bytes);
    }
}

static avk_tensor image_of(const block *b, char *image) {
    return avk_host_tensor(image, AVK_FLOAT16, 1, (int64_t[]){(int64_t)b->bytes / 2});
}

static void free_block(avk_context *context, kept_block *b) {
    avk_free(context, &b->memory);
    free(b->images);
}

/* Allocates the blocks that are not yet, and points the descriptor into them. */
static void allocate(scene *s, avk_context *context, const problem *p) {
    for (block *b = s->blocks; b < s->blocks + MAX_BLOCKS; b++) {
        if (!b->bytes || b->before) continue;
        const int64_t halves = (int64_t)b->bytes / 2;
        kept_block own = {0}, *owner = b->kept ? b->kept : &own;
        if (owner->memory.shape[0] < halves) {
            free_block(context, owner);
            must(avk_alloc(b->on_host ? cpu_context() : context, AVK_FLOAT16, 1, &halves,
                           &owner->memory));
            owner->images = must_alloc(2 * b->bytes);
        }
        b->before = memset(owner->images, POISON, b->bytes);
        b->after = b->before + b->bytes;
        b->memory = owner->memory;
        b->memory.shape[0] = halves;
    }
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(p->op, i)); i++) {
        avk_tensor *tensor = tensor_in(s->desc, operand);
        if (!tensor->dtype) continue;
        const avk_tensor *memory = &s->blocks[s->block_of[i]].memory;
        tensor->data = memory->data;
        tensor->memory = memory->memory;
        tensor->device = memory->device;
    }
}

static void exchange(scene *s, avk_context *context, direction way) {
    for (block *b = s->blocks; b < s->blocks + MAX_BLOCKS; b++) {
        if (!b->bytes) continue;
        const avk_tensor image = image_of(b, way == TO_IMAGE ? b->after : b->before);
        must(way == TO_IMAGE ? avk_copy(context, &image, &b->memory, NULL)
                             : avk_copy(context, &b->memory, &image, NULL));
    }
}

static void move_operands(scene *s, problem *p, bool outputs) {
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(p->op, i)); i++) {
        const avk_tensor *laid = tensor_in(s->desc, operand);
        if (!laid->dtype || (operand->is_output != 0) != outputs) continue;
        const block *b = &s->blocks[s->block_of[i]];
        char *dense = tensor_in(p->desc, operand)->data;
        if (outputs) move_elements(FROM_IMAGE, b->after, laid, dense);
        move_elements(TO_IMAGE, b->before, laid, dense); /* what is expected, now with outputs */
    }
}

static bool find_stray_write(const scene *s, const problem *p, trial *t) {
    for (int index = 0; index < MAX_BLOCKS; index++) {
        const block *b = &s->blocks[index];
        if (!b->bytes || !memcmp(b->before, b->after, b->bytes)) continue;
        size_t at = 0;
        while (b->before[at] == b->after[at]) at++;
        const char *near = "the workspace";
        long long distance = 0;
        const avk_operand *operand;
        for (int i = 0; (operand = avk_operand_at(p->op, i)); i++) {
            const avk_tensor *laid = tensor_in(s->desc, operand);
            if (!laid->dtype || s->block_of[i] != index || laid->offset > at + GUARD) continue;
            near = operand->name;
            distance = (long long)at - (long long)laid->offset;
        }
        snprintf(t->fault, sizeof t->fault, "a stray write at byte %lld of %s", distance, near);
        return true;
    }
    return false;
}

static outcome play(scene *s, trial *t, avk_context *context, problem *p) {
    avk_call_options options = {.size = sizeof options, .kernel = t->kernel, .threads = t->threads};
    avk_plan plan = {.size = sizeof plan};
    avk_status status = avk_query(context, p->op, s->desc, &options, &plan);
    if (status == AVK_ERROR_UNSUPPORTED) return TRIAL_DECLINED;
    t->ran_kernel = status == AVK_OK && *plan.kernel;
    block *workspace = &s->blocks[WORKSPACE];
    if (status == AVK_OK && t->own_workspace && plan.workspace_size) {
        options.workspace_offset = GUARD + (t->layout == LAYOUT_DENSE ? 0 : 6);
        options.workspace_size = plan.workspace_size;
        workspace->bytes = (options.workspace_offset + plan.workspace_size + GUARD) / 2 * 2;
        allocate(s, context, p);
        options.workspace = workspace->memory.data;
    }
    if (status == AVK_OK) {
        move_operands(s, p, false);
        exchange(s, context, FROM_IMAGE);
        status = avk_run(context, p->op, s->desc, &options);
    }
    if (status == AVK_OK) status = avk_wait(context, NULL);
    if (status != AVK_OK) {
        snprintf(t->fault, sizeof t->fault, "%s", avk_last_error());
        return TRIAL_FAILED;
    }
    exchange(s, context, TO_IMAGE);
    move_operands(s, p, true);
    if (options.workspace)
        memset(workspace->after + options.workspace_offset, POISON, plan.workspace_size);
    return find_stray_write(s, p, t) ? TRIAL_FAILED : TRIAL_RAN;
}

outcome trial_run(trial *t, avk_context *context, trial_memory *kept, problem *p) {
    scene s = {0};
    if (!t->isolate)
        s.blocks[0].kept = &kept->operands, s.blocks[WORKSPACE].kept = &kept->workspace;
    arrange(&s, t, p);
    allocate(&s, context, p);
    const outcome result = play(&s, t, context, p);
    for (block *b = s.blocks; b < s.blocks + MAX_BLOCKS; b++)
        if (!b->kept)
            free_block(b->on_host ? cpu_context() : context, &(kept_block){b->memory, b->before});
    free(s.desc);
    return result;
}

void trial_memory_free(avk_context *context, trial_memory *kept) {
    free_block(context, &kept->operands);
    free_block(context, &kept->workspace);
}
