/* The device's side of a split virtqueue. Buffers are used in order and never held across turns,
 * so one index says where we are in both rings. */
#pragma once

#include "gate/link/guest_memory.h"
#include "wire/counters.h"

enum {
    QUEUE_SIZE_MAX = 32768,
    CHAIN_DESCRIPTORS_MAX = 1024, /* as in Linux's vhost */
    CHAIN_SPANS_MAX = CHAIN_DESCRIPTORS_MAX + 2 * REGIONS_MAX,
};

struct virtqueue {
    /* As the VMM set them. */
    const struct guest_memory *memory;
    uint32_t size;
    uint64_t table_address, available_address, used_address, used_log_address;
    bool has_event_index, has_indirect;
    bool device_writes;

    const uint8_t *table;
    const uint16_t *available;
    uint16_t *used;
    uint16_t next;      /* the first entry that is not yet used */
    uint16_t offered;   /* the guest's available index, as last fetched and checked */
    uint16_t published; /* our used index, as the guest last saw it */
    bool kicks_wanted;
    bool broken;
    enum counter fault; /* why, while it is broken */
};

struct span {
    uint8_t *bytes;
    uint64_t guest_address;
    uint32_t length;
};

/* The buffers of one or more chains. */
struct buffers {
    struct span spans[CHAIN_SPANS_MAX];
    uint32_t span_count;
    uint32_t descriptor_count;
    uint64_t length;
};

static inline void buffers_clear(struct buffers *buffers)
{
    buffers->span_count = buffers->descriptor_count = 0;
    buffers->length = 0;
}

/* These return false on a fault, after marking the queue broken. */

/* Finds the rings in guest memory; again whenever the table or the addresses change. */
bool queue_locate(struct virtqueue *queue);
/* Goes on from the ring's own used index, which is right even if a back end before us died.
 * True if that one may have died owing an interrupt, which no later entry would then bring. */
bool queue_resume(struct virtqueue *queue);
/* Whether the guest has offered an entry `ahead` of the next. If not, it is asked to kick. */
bool queue_has(struct virtqueue *queue, uint16_t ahead);
/* Adds that entry's chain to `buffers`. */
MUST_CHECK bool queue_gather(struct virtqueue *queue, uint16_t ahead, struct buffers *buffers,
                             uint16_t *head);

void queue_use(struct virtqueue *queue, uint16_t head, uint32_t written);
/* Shows the guest what was used. True if it wants an interrupt. */
bool queue_publish(struct virtqueue *queue);
