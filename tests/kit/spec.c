#include "tests/kit/spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int choices_in(const char *word) {
    int count = 1;
    for (; *word && *word != ' '; word++) count += *word == '/';
    return count;
}

static const char *next_word(const char *word) {
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

int variant_count(const char *spec) {
    int most = 1;
    for (const char *word = spec; *word; word = next_word(word))
        if (choices_in(word) > most) most = choices_in(word);
    return most;
}

bool spec_append(char *to, const char *spec, int variant) {
    for (const char *word = spec + strspn(spec, " "); *word; word = next_word(word)) {
        const int key = (int)strcspn(word, "= ");
        const char *value = word + key + (word[key] == '=');
        for (int skip = variant % choices_in(value); skip > 0; skip--)
            value = strchr(value, '/') + 1;
        const size_t used = strlen(to);
        const int added = snprintf(to + used, MAX_SPEC - used, "%s%.*s=%.*s", used ? " " : "", key,
                                   word, (int)strcspn(value, "/ "), value);
        if (used + (size_t)added >= MAX_SPEC) return false;
    }
    return true;
}

const char *spec_find(const char *spec, const char *key) {
    const size_t length = strlen(key);
    const char *value = NULL;
    for (const char *word = spec; *word; word = next_word(word))
        if (!strncmp(word, key, length) && word[length] == '=') value = word + length + 1;
    return value;
}

double spec_number(const problem *p, const char *key, double otherwise) {
    const char *value = spec_find(p->spec, key);
    return value ? strtod(value, NULL) : otherwise;
}

bool spec_is(const problem *p, const char *key, const char *value) {
    const char *given = spec_find(p->spec, key);
    return given && strcspn(given, " ") == strlen(value) && !strncmp(given, value, strlen(value));
}

bool spec_allows_type(const char *spec, avk_dtype dtype) {
    const char *list = spec_find(spec, "types"), *name = avk_dtype_name(dtype);
    if (!list) return true;
    for (;; list++) {
        const size_t length = strcspn(list, "+ ");
        if (length == strlen(name) && !strncmp(list, name, length)) return true;
        list += length;
        if (*list != '+') return false;
    }
}

double operand_setting(const problem *p, const avk_operand *operand, const char *key) {
    char full[64];
    snprintf(full, sizeof full, "%s.%s", operand->name, key);
    return spec_number(p, full, 0);
}

bool runs_in_place(const problem *p, const avk_operand *output) {
    return output->may_be && spec_number(p, "in_place", 0) != 0;
}
