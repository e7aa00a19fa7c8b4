/* A queue of whole records in fixed storage. A zeroed one is empty. */
#pragma once

#include "base/base.h"

struct record_queue {
    size_t head, tail;
    uint8_t storage[256 * KIB];
};

struct queued_record {
    const uint8_t *bytes;
    uint32_t length;
    uint32_t tag;
};

static inline bool record_queue_empty(const struct record_queue *queue)
{
    return queue->head == queue->tail;
}

static inline void record_queue_clear(struct record_queue *queue)
{
    queue->head = queue->tail = 0;
}

/* False if there is no room. */
MUST_CHECK bool record_queue_add(struct record_queue *queue, uint32_t tag, const uint8_t *bytes,
                                 size_t length);
/* Offers the records to `use` in order, and removes those for which it returns true. With
 * `in_order`, it stops at the first that stays. `use` must not add to this queue. */
void record_queue_offer(struct record_queue *queue, bool in_order,
                        bool (*use)(void *context, const struct queued_record *record),
                        void *context);
