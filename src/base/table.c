#include "base/table.h"

#include "base/io.h"
#include "base/text.h"

enum {
    SLOTS_PER_ENTRY = 2
};

void table_open(struct table *table, size_t limit)
{
    *table = (struct table){.slots = allocate(SLOTS_PER_ENTRY * limit, sizeof *table->slots),
                            .limit = limit};
    random_fill(&table->hash_key, sizeof table->hash_key);
}

void table_close(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}

static struct table_slot *slot_for(const struct table *table, const char *key)
{
    size_t size = SLOTS_PER_ENTRY * table->limit;
    size_t at = siphash(&table->hash_key, key, strlen(key)) % size;
    while (table->slots[at].key && !text_equal(table->slots[at].key, key))
        at = (at + 1) % size;
    return &table->slots[at];
}

void *table_find(const struct table *table, const char *key)
{
    return slot_for(table, key)->value;
}

void table_add(struct table *table, const char *key, void *value)
{
    INVARIANT(!table_full(table));
    *slot_for(table, key) = (struct table_slot){key, value};
    table->count++;
}
