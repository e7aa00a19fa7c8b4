/* A bounded map from strings to pointers that only grows. Safe for keys that a guest chose. */
#pragma once

#include "base/siphash.h"

struct table_slot {
    const char *key;
    void *value;
};

struct table {
    struct table_slot *slots;
    size_t count, limit;
    struct hash_key hash_key;
};

void table_open(struct table *table, size_t limit);
void table_close(struct table *table);
void *table_find(const struct table *table, const char *key);
/* `key` must be new, and outlive the table, which must not be full. */
void table_add(struct table *table, const char *key, void *value);

static inline bool table_full(const struct table *table)
{
    return table->count == table->limit;
}
