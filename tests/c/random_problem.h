/* Small random problems, drawn from the op table. */
#ifndef TESTS_RANDOM_PROBLEM_H
#define TESTS_RANDOM_PROBLEM_H

#include "tests/kit/case.h"

typedef struct spec_text {
    char text[MAX_SPEC / 2];
} spec_text;

/* A valid spec in which sizes reach `largest`, and no dimension has size 0. With `plain`, every
 * operand has one type and memory of its own. */
spec_text random_spec(const op_case *definition, uint64_t seed, int largest, bool plain);

#endif
