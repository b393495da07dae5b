#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>

static inline void check_at(int holds, const char *condition, const char *file, int line) {
    if (holds) return;
    (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

#define CHECK(condition) check_at((condition) != 0, #condition, __FILE__, __LINE__)

#endif
