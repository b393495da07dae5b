/* A hash table from 64-bit keys to values of one size. Adding or removing moves the values. */
#ifndef TRI_TABLE_H
#define TRI_TABLE_H

#include "allocator.h"

typedef struct {
    const tri_allocator *allocator;
    uint64_t *slots;
    uint64_t multiplier; /* secret, since other players choose keys */
    size_t words, capacity, count, most;
} tri_table;

void tri_table_init(tri_table *table, const tri_allocator *allocator, size_t value_size, size_t most);
void *tri_table_find(const tri_table *table, uint64_t key);
/* Returns the key's value, which is zeroed if new; or NULL if the table is full or memory is out. */
void *tri_table_add(tri_table *table, uint64_t key);
void tri_table_remove(tri_table *table, uint64_t key);
/* Removes the entries for which visit returns true. It may see an entry twice. */
void tri_table_sweep(tri_table *table, bool (*visit)(void *context, uint64_t key, void *value), void *context);
void tri_table_clear(tri_table *table);

#endif
