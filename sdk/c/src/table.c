#include "table.h"

#include <sodium.h>

/* The words of a slot. */
enum { USED, KEY, VALUE };

void tri_table_init(tri_table *table, const tri_allocator *allocator, size_t value_size, size_t most) {
    *table = (tri_table){.allocator = allocator, .words = VALUE + (value_size + 7) / 8, .most = most};
    randombytes_buf(&table->multiplier, sizeof table->multiplier);
    table->multiplier |= 1;
}

static uint64_t *slot_at(const tri_table *table, size_t index) { return table->slots + index * table->words; }

static size_t home_of(const tri_table *table, uint64_t key) {
    uint64_t hash = key * table->multiplier;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15U;
    return (size_t)(hash >> 32) & (table->capacity - 1);
}

static size_t probe(const tri_table *table, uint64_t key) {
    size_t index = home_of(table, key);
    while (slot_at(table, index)[USED] && slot_at(table, index)[KEY] != key)
        index = (index + 1) & (table->capacity - 1);
    return index;
}

void *tri_table_find(const tri_table *table, uint64_t key) {
    if (!table->count) return NULL;
    uint64_t *slot = slot_at(table, probe(table, key));
    return slot[USED] ? slot + VALUE : NULL;
}

static bool grow(tri_table *table) {
    tri_table grown = *table;
    grown.capacity = MAX(table->capacity * 2, 16);
    grown.slots = tri_allocate(table->allocator, grown.capacity * table->words * 8);
    if (!grown.slots) return false;
    for (size_t i = 0; i < table->capacity; i++) {
        const uint64_t *slot = slot_at(table, i);
        if (slot[USED]) memcpy(slot_at(&grown, probe(&grown, slot[KEY])), slot, table->words * 8);
    }
    tri_release(table->allocator, table->slots);
    *table = grown;
    return true;
}

void *tri_table_add(tri_table *table, uint64_t key) {
    void *value = tri_table_find(table, key);
    if (value) return value;
    if (table->count == table->most || (table->count * 2 >= table->capacity && !grow(table))) return NULL;
    uint64_t *slot = slot_at(table, probe(table, key));
    slot[USED] = 1;
    slot[KEY] = key;
    table->count++;
    return slot + VALUE;
}

/* Later entries of the cluster move up, so that no probe meets a hole. */
static void remove_at(tri_table *table, size_t hole) {
    size_t mask = table->capacity - 1;
    for (size_t i = (hole + 1) & mask; slot_at(table, i)[USED]; i = (i + 1) & mask) {
        if (((i - home_of(table, slot_at(table, i)[KEY])) & mask) < ((i - hole) & mask)) continue;
        memcpy(slot_at(table, hole), slot_at(table, i), table->words * 8);
        hole = i;
    }
    memset(slot_at(table, hole), 0, table->words * 8);
    table->count--;
}

void tri_table_remove(tri_table *table, uint64_t key) {
    if (tri_table_find(table, key)) remove_at(table, probe(table, key));
}

void tri_table_sweep(tri_table *table, bool (*visit)(void *context, uint64_t key, void *value), void *context) {
    for (size_t i = 0; i < table->capacity; i++) {
        uint64_t *slot = slot_at(table, i);
        while (slot[USED] && visit(context, slot[KEY], slot + VALUE)) remove_at(table, i);
    }
}

void tri_table_clear(tri_table *table) {
    tri_release(table->allocator, table->slots);
    table->slots = NULL;
    table->capacity = table->count = 0;
}
