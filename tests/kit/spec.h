/* The text of specs; problem.h gives their keys. */
#ifndef KIT_SPEC_H
#define KIT_SPEC_H

#include "tests/kit/problem.h"

/* Appends one variant of `spec` to `to`, which holds MAX_SPEC bytes. False if it does not fit. */
bool spec_append(char *to, const char *spec, int variant);

/* The start of the last value given for `key`, which ends at a space; NULL if there is none. */
const char *spec_find(const char *spec, const char *key);

#endif
