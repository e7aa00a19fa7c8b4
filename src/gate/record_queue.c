#include "gate/record_queue.h"

#include "base/bytes.h"

enum {
    PREFIX_SIZE = 8
};

bool record_queue_add(struct record_queue *queue, uint32_t tag, const uint8_t *bytes, size_t length)
{
    size_t used = queue->tail - queue->head;
    if (PREFIX_SIZE + length > sizeof queue->storage - used)
        return false;
    if (PREFIX_SIZE + length > sizeof queue->storage - queue->tail) {
        memmove(queue->storage, queue->storage + queue->head, used);
        queue->head = 0;
        queue->tail = used;
    }
    struct writer out = writer_of(queue->storage + queue->tail, PREFIX_SIZE + length);
    put_le32(&out, tag);
    put_le32(&out, length);
    put_bytes(&out, bytes, length);
    queue->tail += out.used;
    return true;
}

void record_queue_offer(struct record_queue *queue, bool in_order,
                        bool (*use)(void *context, const struct queued_record *record),
                        void *context)
{
    size_t kept = 0;
    for (size_t at = queue->head; at < queue->tail;) {
        struct reader in = reader_of(queue->storage + at, queue->tail - at);
        struct queued_record record = {.tag = take_le32(&in)};
        record.length = take_le32(&in);
        record.bytes = take(&in, record.length);
        size_t size = PREFIX_SIZE + (size_t)record.length;
        if (!use(context, &record)) {
            if (in_order) {
                queue->head = at;
                return;
            }
            memmove(queue->storage + kept, queue->storage + at, size);
            kept += size;
        }
        at += size;
    }
    queue->head = 0;
    queue->tail = kept;
}
