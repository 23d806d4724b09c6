#include "tests/kit/conform.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/kit/trial.h"

enum { MAX_KERNELS = 16, MAX_REPORTS = 12, TYPES = AVK_FLOAT64 + 1 };

typedef struct campaign {
    avk_context *context;
    avk_device_info device;
    const op_case *definition;
    tally tally;
    trial_memory memory;
    int problems, turn;
    int runs_of[MAX_KERNELS][TYPES];
    problem given, exact;
    problem tolerated;     /* each output element's error bound */
    problem on_cpu, first; /* float64 copies of earlier results for the same problem */
} campaign;

/* NULL if the variable is unset or empty. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static double setting(const char *name, double otherwise) {
    const char *value = variable(name);
    return value ? strtod(value, NULL) : otherwise;
}

static bool selected(const char *name, const char *value) {
    const char *wanted = variable(name);
    return !wanted || !strcmp(wanted, value);
}

static void report(campaign *s, const trial *t) {
    if (s->tally.failures++ >= MAX_REPORTS) return;
    fprintf(stderr, "%s on %s, kernel %s, %s, %s, left out 0x%x, \"%s\": %s\n", s->definition->op,
            s->device.name, t->kernel, avk_dtype_name(s->given.dtype), layout_name(t->layout),
            t->left_out, s->given.spec + strlen(s->definition->defaults), t->fault);
}

/* How each type rounds: relatively, near zero, and at the top of its range. float32's and
 * bfloat16's subnormal results may be flushed. */
static const struct {
    double roundoff, smallest, largest;
} formats[TYPES] = {
    [AVK_FLOAT32] = {0x1p-24, FLT_MIN, FLT_MAX},
    [AVK_FLOAT16] = {0x1p-11, 0x1p-25, 65504},
    [AVK_BFLOAT16] = {0x1p-8, FLT_MIN, 0x1.fep127},
    [AVK_FLOAT64] = {0x1p-53, DBL_MIN, DBL_MAX},
};

/* Adds the rounding on store to the error that the case allows before it. */
static void find_tolerances(campaign *s) {
    s->definition->allow(&s->exact, &s->tolerated);
    /* In float64 the reference errs too. */
    const double scale = s->given.dtype == AVK_FLOAT64 ? 2 * 0x1p-53 / ROUNDOFF : 1;
    FOR_EACH_OPERAND(operand, s->given.op) {
        const avk_tensor *got = tensor_in(s->given.desc, operand);
        const double *exact = tensor_in(s->exact.desc, operand)->data;
        double *bound = tensor_in(s->tolerated.desc, operand)->data;
        const int type = got->dtype;
        for (int64_t i = 0, count = operand->is_output ? avk_element_count(got) : 0; i < count;
             i++) {
            const double allowed = bound[i] * scale;
            bound[i] = allowed + formats[type].roundoff * (fabs(exact[i]) + allowed) +
                       formats[type].smallest;
        }
    }
}

/* The error as a share of the tolerance. A non-finite result is right where one is due. */
static double share_of(double got, double want, double tolerated, int type) {
    if (!isfinite(want)) return isfinite(got) ? INFINITY : 0;
    if (!isfinite(got))
        return got * want > 0 && fabs(want) + tolerated > formats[type].largest ? 0 : INFINITY;
    return isfinite(tolerated) ? fabs(got - want) / tolerated : 0;
}

static void describe_miss(trial *t, const avk_operand *operand, const avk_tensor *got, int64_t i,
                          const char *source, double want, double tolerated) {
    char index[AVK_MAX_RANK * 22] = "";
    for (int d = 0; d < got->rank; d++)
        snprintf(index + strlen(index), sizeof index - strlen(index), "%s%lld", d ? "," : "",
                 (long long)(i / got->strides[d] % got->shape[d]));
    snprintf(t->fault, sizeof t->fault, "%s[%s] is %.9g, but %s gives %.9g, give or take %.3g",
             operand->name, index, value_at(got, i), source, want, tolerated);
}

static bool check_output(campaign *s, trial *t, const avk_operand *operand) {
    const avk_tensor *got = tensor_in(s->given.desc, operand);
    const double *exact = tensor_in(s->exact.desc, operand)->data;
    const double *bound = tensor_in(s->tolerated.desc, operand)->data;
    const double *on_cpu = tensor_in(s->on_cpu.desc, operand)->data;
    const int64_t count = avk_element_count(got);
    double worst = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = value_at(got, i), tolerated = bound[i];
        const double share = share_of(value, exact[i], tolerated, got->dtype);
        if (!(share <= 1)) {
            describe_miss(t, operand, got, i, "the reference", exact[i], tolerated);
            return false;
        }
        if (isfinite(value) && isfinite(on_cpu[i]) && fabs(value - on_cpu[i]) > 2 * tolerated) {
            describe_miss(t, operand, got, i, "the CPU", on_cpu[i], 2 * tolerated);
            return false;
        }
        if (share > worst) worst = share;
    }
    if (s->given.dtype == AVK_FLOAT32) s->tally.worst = fmax(s->tally.worst, worst);
    const double most = spec_number(&s->given, "l2", 0);
    if (most == 0 || s->given.dtype != AVK_FLOAT32) return true;
    const double error = relative_error(got, tensor_in(s->exact.desc, operand));
    snprintf(t->fault, sizeof t->fault, "%s has a relative L2 error of %.2g", operand->name, error);
    return error <= most;
}

static void keep_outputs(problem *to, const problem *from) {
    FOR_EACH_OPERAND(operand, from->op)
        if (operand->is_output)
            convert_values(tensor_in(to->desc, operand), tensor_in(from->desc, operand));
}

static outcome attempt(campaign *s, trial *t) {
    t->isolate = setting("AVK_TEST_ISOLATE", 0) != 0;
    t->own_workspace &= !t->isolate;
    outcome result = trial_run(t, s->context, &s->memory, &s->given);
    const avk_operand *operand;
    for (int i = 0; result == TRIAL_RAN && (operand = avk_operand_at(s->given.op, i)); i++)
        if (operand->is_output && !(t->left_out >> i & 1) && !check_output(s, t, operand))
            result = TRIAL_FAILED;
    s->tally.runs += result != TRIAL_DECLINED;
    if (result == TRIAL_FAILED) report(s, t);
    return result;
}

static void check_repeatable(campaign *s, trial *t) {
    keep_outputs(&s->first, &s->given);
    t->threads = 3;
    t->own_workspace = false;
    if (attempt(s, t) != TRIAL_RAN) return;
    FOR_EACH_OPERAND(operand, s->given.op) {
        const avk_tensor *got = tensor_in(s->given.desc, operand);
        const double *first = tensor_in(s->first.desc, operand)->data;
        if (!operand->is_output ||
            (s->definition->unordered && s->definition->unordered(&s->given, operand)))
            continue;
        for (int64_t i = 0, count = avk_element_count(got); i < count; i++) {
            if (value_at(got, i) == first[i] || isnan(first[i])) continue;
            describe_miss(t, operand, got, i, "the run before", first[i], 0);
            report(s, t);
            return;
        }
    }
}

static unsigned optional_outputs(const problem *p) {
    unsigned mask = 0;
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(p->op, i)); i++)
        if (operand->is_output && operand->is_optional && tensor_in(p->desc, operand)->dtype)
            mask |= 1u << i;
    return mask;
}

/* The n-th, cyclically, of the subsets of `all` that leave something to compute. */
static unsigned subset_of(unsigned all, int n) {
    unsigned subset = 0;
    for (int count = all ? (1 << __builtin_popcount(all)) - 1 : 1, i = 0; i < n % count; i++)
        subset = (subset - all) & all;
    return subset;
}

static trial first_trial(const campaign *s, const char *kernel) {
    const bool crossed = spec_number(&s->given, "crossed", 0) != 0;
    return (trial){.kernel = kernel,
                   .layout = crossed ? LAYOUT_CROSSED
                             : spec_number(&s->given, "channels_last", 0) != 0
                                 ? LAYOUT_CHANNELS_LAST
                                 : LAYOUT_DENSE,
                   .own_workspace = true,
                   .threads = 1};
}

/* Huge batches are there for the limits of CUDA's grids. OpenCL's launches have one dimension, and
 * a driver for CPUs spends a whole tile on each of their tiny images. */
static bool needs_one_run(const campaign *s) {
    return s->device.memory == AVK_MEMORY_OPENCL && spec_number(&s->given, "N", 0) > UINT16_MAX;
}

/* The first problem that a kernel takes in a type meets every layout and every subset. Later ones
 * meet a few, in turn. */
static void test_kernel(campaign *s, int index, const char *kernel) {
    const unsigned optional = optional_outputs(&s->given);
    trial first = first_trial(s, kernel);
    const outcome result = attempt(s, &first);
    if (result == TRIAL_FAILED) return;
    if (result == TRIAL_RAN && needs_one_run(s)) return;
    if (result == TRIAL_RAN) check_repeatable(s, &first);
    int *runs = &s->runs_of[index][s->given.dtype];
    const bool thorough = first.ran_kernel && *runs == 0;
    *runs += first.ran_kernel;
    for (int n = 1; thorough && subset_of(optional, n); n++)
        attempt(
            s,
            &(trial){.kernel = kernel, .left_out = subset_of(optional, n), .own_workspace = true});
    for (int n = 0; n < (thorough ? LAYOUT_COUNT - 1 : 2); n++) {
        const uint64_t luck = random_bits(1, s->turn++);
        const int drawn =
            n == 0 ? LAYOUT_OFFSET + (int)(luck % (LAYOUT_CHANNELS_LAST - LAYOUT_OFFSET))
                   : LAYOUT_CHANNELS_LAST + (int)(luck % (LAYOUT_COUNT - LAYOUT_CHANNELS_LAST));
        trial t = {.kernel = kernel,
                   .layout = (layout)(thorough ? LAYOUT_OFFSET + n : drawn),
                   .own_workspace = true,
                   .left_out = thorough ? 0 : subset_of(optional, (int)(luck >> 40))};
        attempt(s, &t);
    }
}

static void test_problem(campaign *s) {
    s->exact = problem_widened(&s->given);
    problem_solve(&s->exact);
    s->tolerated = problem_widened(&s->given);
    find_tolerances(s);
    s->on_cpu = problem_widened(&s->given);
    s->first = problem_widened(&s->given);
    must(avk_run(cpu_context(), s->given.op, s->given.desc, NULL));
    keep_outputs(&s->on_cpu, &s->given);

    /* Whatever its kernels decline, a device takes every problem, but for float64 on OpenCL. */
    avk_plan plan = {.size = sizeof plan, .kernel = ""};
    if (avk_query(s->context, s->given.op, s->given.desc, NULL, &plan) != AVK_OK) {
        trial t = {.kernel = "any"};
        snprintf(t.fault, sizeof t.fault, "%s", avk_last_error());
        report(s, &t);
    }
    const char *kernel;
    for (int index = 0; (kernel = avk_kernel_name(s->context, s->given.op, index)); index++) {
        /* The reference has just solved this, with the loops that it has for every type. So it
         * needs one problem in each type, and those that the library gives it. */
        const bool redundant = !strcmp(kernel, "reference") && strcmp(kernel, plan.kernel) != 0 &&
                               s->runs_of[index][s->given.dtype];
        if (!redundant && selected("AVK_TEST_KERNEL", kernel)) test_kernel(s, index, kernel);
    }
    problem_free(&s->exact);
    problem_free(&s->tolerated);
    problem_free(&s->on_cpu);
    problem_free(&s->first);
}

static bool wanted(const campaign *s, const char *spec, avk_dtype dtype) {
    if (dtype == AVK_FLOAT64 && s->device.memory == AVK_MEMORY_OPENCL) return false;
    return spec_allows_type(spec, dtype) && selected("AVK_TEST_TYPE", avk_dtype_name(dtype));
}

/* The next selected kernel, from `index` on, that has taken no problem yet; or -1. */
static int idle_kernel(const campaign *s, int index) {
    const char *kernel;
    for (; (kernel = avk_kernel_name(s->context, avk_op_named(s->definition->op), index));
         index++) {
        int runs = 0;
        for (int type = 0; type < TYPES; type++) runs += s->runs_of[index][type];
        if (!runs && selected("AVK_TEST_KERNEL", kernel)) return index;
    }
    return -1;
}

static bool suits_idle_kernel(campaign *s) {
    for (int index = idle_kernel(s, 0); index >= 0; index = idle_kernel(s, index + 1)) {
        trial t = first_trial(s, avk_kernel_name(s->context, s->given.op, index));
        trial_run(&t, s->context, &s->memory, &s->given);
        if (t.ran_kernel) return true;
    }
    return false;
}

static void test_spec(campaign *s, const char *spec) {
    s->tally.specs++;
    for (int variant = 0; variant < variant_count(spec); variant++) {
        const bool sampled = s->problems++ % (int)setting("AVK_TEST_EVERY", 1) == 0;
        if (!sampled && idle_kernel(s, 0) < 0) continue;
        for (avk_dtype dtype = AVK_FLOAT32; dtype <= AVK_FLOAT64; dtype++) {
            if (!wanted(s, spec, dtype)) continue;
            if (!problem_make(&s->given, s->definition, spec, variant, dtype)) {
                s->tally.failures++;
                return;
            }
            avk_plan plan = {.size = sizeof plan};
            must(avk_query(cpu_context(), s->given.op, s->given.desc, NULL, &plan));
            if (plan.instructions <= setting("AVK_TEST_MAX_WORK", INFINITY) &&
                (sampled || suits_idle_kernel(s)))
                test_problem(s);
            problem_free(&s->given);
        }
    }
}

static campaign begin(avk_context *context, const op_case *definition) {
    campaign s = {
        .context = context, .device = {.size = sizeof s.device}, .definition = definition};
    must(avk_context_device(context, &s.device));
    return s;
}

tally conform_spec(avk_context *context, const op_case *definition, const char *spec) {
    campaign s = begin(context, definition);
    test_spec(&s, spec);
    trial_memory_free(context, &s.memory);
    return s.tally;
}

bool is_hopper(const avk_device_info *device) {
    return BUILT_FOR_HOPPER && device->memory == AVK_MEMORY_CUDA &&
           !strstr(device->description, "limited to") &&
           (strstr(device->description, "H100") || strstr(device->description, "H200"));
}

static bool has_word(const char *list, const char *word) {
    const size_t length = strlen(word);
    for (; list; list = strchr(list, ' '), list += list != NULL)
        if (!strncmp(list, word, length) && list[length] <= ' ') return true;
    return false;
}

static void report_idle_kernels(campaign *s) {
    const bool narrowed = variable("AVK_TEST_TAG") || variable("AVK_TEST_TYPE") ||
                          isfinite(setting("AVK_TEST_MAX_WORK", INFINITY));
    const bool older_card = s->device.memory == AVK_MEMORY_CUDA && !is_hopper(&s->device);
    for (int index = idle_kernel(s, 0); index >= 0; index = idle_kernel(s, index + 1)) {
        const char *kernel = avk_kernel_name(s->context, avk_op_named(s->definition->op), index);
        const bool excused =
            narrowed || (older_card && has_word(s->definition->newer_kernels, kernel));
        fprintf(stderr, "%s on %s: kernel %s took no problem%s\n", s->definition->op,
                s->device.name, kernel, excused ? ", and is skipped" : "");
        s->tally.failures += !excused;
    }
}

tally conform(avk_context *context, const op_case *definition) {
    const char *only = variable("AVK_TEST_SPEC"), *tag_name = variable("AVK_TEST_TAG");
    if (only) return conform_spec(context, definition, only);
    const unsigned tag = tag_name ? tag_named(tag_name) : CONFORM;
    if (!tag) {
        fprintf(stderr, "AVK_TEST_TAG is \"%s\", which is no tag\n", tag_name);
        return (tally){.failures = 1};
    }
    campaign s = begin(context, definition);
    FOR_EACH_SPEC(spec, definition, tag) test_spec(&s, spec->text);
    if (s.tally.specs && !s.tally.failures) report_idle_kernels(&s);
    trial_memory_free(context, &s.memory);
    return s.tally;
}
