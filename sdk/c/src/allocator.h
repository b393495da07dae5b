/* The game's allocator. */
#ifndef TRI_ALLOCATOR_H
#define TRI_ALLOCATOR_H

#include "bytes.h"
#include "tickrelay.h"

typedef struct {
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *memory);
    void *context;
} tri_allocator;

tri_allocator tri_allocator_of(const tr_config *config);
/* Returns zeroed memory, or NULL. */
void *tri_allocate(const tri_allocator *allocator, size_t size);
void tri_release(const tri_allocator *allocator, const void *memory);

#endif
