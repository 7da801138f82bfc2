/*
 * A hash table from bytes to pointers. Zeroed is empty.
 *
 * The table owns neither keys nor values; a key usually lives in its value. Sandboxes choose many
 * of the keys, so the hash is keyed and they cannot make collisions.
 */
#pragma once

#include "base/slice.h"

struct table {
    struct table_slot *slots;
    size_t count, capacity;
};

/* The keyed hash that tables use. */
uint64_t table_hash(struct slice key);

/* NULL if the key is absent. */
void *table_get(const struct table *table, struct slice key);
/* Adds or replaces. `value` is not NULL. */
void table_put(struct table *table, struct slice key, void *value);
void table_remove(struct table *table, struct slice key);
/* Empties the table, passing each value to `free_value` unless that is NULL. */
void table_free(struct table *table, void (*free_value)(void *value));
