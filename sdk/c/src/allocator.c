#include "allocator.h"

#include <stdlib.h>

static void *system_allocate(void *context, size_t size) {
    (void)context;
    return malloc(size);
}

static void system_release(void *context, void *memory) {
    (void)context;
    free(memory);
}

tri_allocator tri_allocator_of(const tr_config *config) {
    if (!config->allocate) return (tri_allocator){system_allocate, system_release, NULL};
    return (tri_allocator){config->allocate, config->release, config->allocator_context};
}

void *tri_allocate(const tri_allocator *allocator, size_t size) {
    void *memory = allocator->allocate(allocator->context, size ? size : 1);
    if (memory) memset(memory, 0, size);
    return memory;
}

void tri_release(const tri_allocator *allocator, const void *memory) {
    if (memory) allocator->release(allocator->context, (void *)memory);
}
