/* Seeded random problems agree with the reference, and the overlap check with a brute-force one. */
#include <stdlib.h>

#include "tests/c/random_problem.h"
#include "tests/c/support.h"

TEST_ON_EACH_BACKEND(random_problems_agree_with_the_reference) {
    const char *setting = getenv("AVK_TEST_SEED");
    const uint64_t first = setting ? strtoull(setting, NULL, 10) * 1000 : 0;
    for (int id = 0; id < AVK_OP_COUNT; id++)
        for (uint64_t seed = first; seed < first + 3; seed++) {
            const op_case *definition = case_of(avk_op_at(id));
            const spec_text spec = random_spec(definition, random_bits(seed, id), 34, false);
            const tally t = conform_spec(context, definition, spec.text);
            cr_assert(t.runs > 0 && t.failures == 0, "%s: %s", definition->op, spec.text);
        }
}

enum { ROOM = 256 };

static avk_tensor random_view(const float *memory, const int64_t *shape, uint64_t seed, int *uses) {
    avk_tensor t = avk_host_tensor(memory, AVK_FLOAT32, 3, shape);
    const uint64_t first = random_bits(seed, 3) % 32;
    t.offset = first * sizeof(float);
    for (int d = 0; d < 3; d++) t.strides[d] = (int64_t)(random_bits(seed, d) % 24);
    for (int64_t i = 0; i < avk_element_count(&t); i++)
        uses[first + i / shape[2] / shape[1] * t.strides[0] +
             i / shape[2] % shape[1] * t.strides[1] + i % shape[2] * t.strides[2]]++;
    return t;
}

Test(properties, views_are_refused_exactly_when_they_overlap) {
    static float memory[ROOM], apart[27];
    int refused = 0, accepted = 0;
    for (uint64_t seed = 0; seed < 20000; seed++) {
        int64_t shape[3];
        for (int d = 0; d < 3; d++) shape[d] = 1 + (int64_t)(random_bits(~seed, d) % 3);
        int reads[ROOM] = {0}, writes[ROOM] = {0};
        const avk_denoise_step_desc op = {
            .size = sizeof op,
            .latent = avk_host_tensor(apart, AVK_FLOAT32, 3, shape),
            .noise = random_view(memory, shape, 2 * seed, reads),
            .output = random_view(memory, shape, 2 * seed + 1, writes),
        };
        bool overlaps = false;
        for (int i = 0; i < ROOM; i++) overlaps |= writes[i] > 1 || (writes[i] && reads[i]);
        if (avk_denoise_step(cpu_context(), &op, NULL) != (overlaps ? AVK_ERROR_LAYOUT : AVK_OK))
            cr_assert_fail("seed %d: %s", (int)seed, overlaps ? "accepted" : avk_last_error());
        *(overlaps ? &refused : &accepted) += 1;
    }
    cr_assert(refused > 2000 && accepted > 2000);
}
