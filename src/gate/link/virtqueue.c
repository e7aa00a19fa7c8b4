#include "gate/link/virtqueue.h"

#include <endian.h>
#include <string.h>

enum {
    DESCRIPTOR_SIZE = 16,
    DESCRIPTOR_NEXT = 1,
    DESCRIPTOR_WRITE = 2,
    DESCRIPTOR_INDIRECT = 4,

    /* Both rings, in 16-bit words. After the entries comes the other side's event index. */
    RING_FLAGS = 0,
    RING_INDEX = 1,
    RING_ENTRIES = 2,
    USED_ENTRY_WORDS = 4,
    RING_NO_NOTIFICATION = 1,
};

struct descriptor {
    uint64_t address;
    uint32_t length;
    uint16_t flags, next;
};

/* The queue's own table, or an indirect one. */
struct table {
    bool indirect;
    uint64_t guest_address;
    uint32_t count;
};

static bool fault(struct virtqueue *queue, enum counter why)
{
    queue->broken = true;
    queue->fault = why;
    return false;
}

static uint16_t fetch(const uint16_t *word)
{
    return le16toh(__atomic_load_n(word, __ATOMIC_ACQUIRE));
}

static void store_used(struct virtqueue *queue, uint32_t word, uint16_t value)
{
    __atomic_store_n(&queue->used[word], htole16(value), __ATOMIC_RELEASE);
    memory_mark_written(queue->memory, queue->used_log_address + (uint64_t)word * 2, 2);
}

static void *locate_area(const struct virtqueue *queue, uint64_t address, uint64_t size,
                         uintptr_t alignment)
{
    uint8_t *area = memory_at_vmm_address(queue->memory, address, size);
    return (uintptr_t)area % alignment == 0 ? area : NULL;
}

bool queue_locate(struct virtqueue *queue)
{
    uint64_t size = queue->size;
    if (size == 0 || size > QUEUE_SIZE_MAX || (size & (size - 1)) != 0)
        return fault(queue, VQ_LAYOUT);
    queue->table = locate_area(queue, queue->table_address, size * DESCRIPTOR_SIZE, 16);
    queue->available = locate_area(queue, queue->available_address, (size + 3) * 2, 2);
    queue->used = locate_area(queue, queue->used_address, (size * USED_ENTRY_WORDS + 3) * 2, 4);
    return (queue->table && queue->available && queue->used) || fault(queue, VQ_LAYOUT);
}

/* Whether the entry that the guest waits for is among the last `count` that were used. */
static bool owes_interrupt(const struct virtqueue *queue, uint32_t count)
{
    uint16_t event = fetch(&queue->available[RING_ENTRIES + queue->size]);
    return (uint16_t)(queue->next - event - 1) < count;
}

bool queue_resume(struct virtqueue *queue)
{
    queue->next = queue->offered = queue->published = fetch(&queue->used[RING_INDEX]);
    queue->kicks_wanted = false;
    return queue->has_event_index && owes_interrupt(queue, queue->size);
}

static bool fetch_offered(struct virtqueue *queue, uint16_t ahead)
{
    uint16_t offered = fetch(&queue->available[RING_INDEX]);
    if ((uint16_t)(offered - queue->next) > queue->size)
        return fault(queue, VQ_AVAIL_JUMP);
    queue->offered = offered;
    return (uint16_t)(offered - queue->next) > ahead;
}

static void want_kicks(struct virtqueue *queue, bool wanted)
{
    if (queue->has_event_index && wanted)
        store_used(queue, RING_ENTRIES + queue->size * USED_ENTRY_WORDS, queue->offered);
    else if (!queue->has_event_index && wanted != queue->kicks_wanted)
        store_used(queue, RING_FLAGS, wanted ? 0 : RING_NO_NOTIFICATION);
    queue->kicks_wanted = wanted;
}

bool queue_has(struct virtqueue *queue, uint16_t ahead)
{
    if ((uint16_t)(queue->offered - queue->next) > ahead)
        return true;
    if (!fetch_offered(queue, ahead)) {
        if (queue->broken)
            return false;
        /* The guest may have added an entry just before it could see that we want a kick. */
        want_kicks(queue, true);
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
        if (!fetch_offered(queue, ahead))
            return false;
    }
    want_kicks(queue, false);
    return true;
}

static bool fetch_descriptor(struct virtqueue *queue, const struct table *table, uint32_t index,
                             struct descriptor *out)
{
    struct descriptor copy;
    _Static_assert(sizeof copy == DESCRIPTOR_SIZE, "it is laid out as on the ring");
    uint64_t offset = (uint64_t)index * DESCRIPTOR_SIZE;
    if (index >= table->count)
        return fault(queue, VQ_INDEX);
    if (!table->indirect)
        memcpy(&copy, queue->table + offset, sizeof copy);
    else if (!memory_copy_out(queue->memory, table->guest_address + offset, &copy, sizeof copy))
        return fault(queue, VQ_ADDRESS);
    /* Without this the compiler may read guest memory again in place of the copy. */
    __asm__ volatile("" : "+m"(copy));
    *out = (struct descriptor){le64toh(copy.address), le32toh(copy.length), le16toh(copy.flags),
                               le16toh(copy.next)};
    return out->address + out->length >= out->address || fault(queue, VQ_ADDRESS);
}

static bool enter_indirect(struct virtqueue *queue, const struct descriptor *descriptor,
                           struct table *table)
{
    if (!queue->has_indirect || table->indirect || descriptor->flags & DESCRIPTOR_NEXT ||
        descriptor->length == 0 || descriptor->length % DESCRIPTOR_SIZE != 0)
        return fault(queue, VQ_INDIRECT);
    *table = (struct table){true, descriptor->address, descriptor->length / DESCRIPTOR_SIZE};
    return true;
}

static bool add_buffer(struct virtqueue *queue, const struct descriptor *descriptor,
                       struct buffers *buffers)
{
    if (((descriptor->flags & DESCRIPTOR_WRITE) != 0) != queue->device_writes)
        return fault(queue, VQ_DIRECTION);
    for (uint32_t done = 0; done < descriptor->length;) {
        uint64_t contiguous, address = descriptor->address + done;
        uint8_t *bytes = memory_at(queue->memory, address, &contiguous);
        if (!bytes)
            return fault(queue, VQ_ADDRESS);
        if (buffers->span_count == CHAIN_SPANS_MAX)
            return fault(queue, VQ_LOOP);
        uint32_t length = (uint32_t)MIN(descriptor->length - done, contiguous);
        buffers->spans[buffers->span_count++] = (struct span){bytes, address, length};
        done += length;
    }
    buffers->length += descriptor->length;
    return true;
}

bool queue_gather(struct virtqueue *queue, uint16_t ahead, struct buffers *buffers, uint16_t *head)
{
    struct table table = {.count = queue->size};
    *head = fetch(&queue->available[RING_ENTRIES + ((queue->next + ahead) & (queue->size - 1))]);
    for (uint32_t index = *head, visited = 0;;) {
        struct descriptor descriptor;
        if (++visited > table.count || ++buffers->descriptor_count > CHAIN_DESCRIPTORS_MAX)
            return fault(queue, VQ_LOOP);
        if (!fetch_descriptor(queue, &table, index, &descriptor))
            return false;
        if (descriptor.flags & DESCRIPTOR_INDIRECT) {
            if (!enter_indirect(queue, &descriptor, &table))
                return false;
            index = visited = 0;
            continue;
        }
        if (!add_buffer(queue, &descriptor, buffers))
            return false;
        if (!(descriptor.flags & DESCRIPTOR_NEXT))
            return true;
        index = descriptor.next;
    }
}

void queue_use(struct virtqueue *queue, uint16_t head, uint32_t written)
{
    uint32_t word = RING_ENTRIES + (queue->next++ & (queue->size - 1)) * USED_ENTRY_WORDS;
    const uint32_t entry[] = {htole32(head), htole32(written)};
    memcpy(&queue->used[word], entry, sizeof entry);
    memory_mark_written(queue->memory, queue->used_log_address + (uint64_t)word * 2, sizeof entry);
}

bool queue_publish(struct virtqueue *queue)
{
    uint16_t added = (uint16_t)(queue->next - queue->published);
    if (added == 0)
        return false;
    store_used(queue, RING_INDEX, queue->next);
    queue->published = queue->next;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!queue->has_event_index)
        return !(fetch(&queue->available[RING_FLAGS]) & RING_NO_NOTIFICATION);
    return owes_interrupt(queue, added);
}
