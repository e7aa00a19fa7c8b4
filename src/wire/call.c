#include "wire/call.h"

#include <endian.h>
#include <sys/uio.h>

#include "base/io.h"

bool call_write_record(int fd, const void *bytes, size_t length)
{
    uint32_t head = htole32((uint32_t)length);
    const struct iovec parts[] = {{&head, sizeof head}, {(void *)bytes, length}};
    ssize_t count = writev(fd, parts, COUNT_OF(parts));
    if (count < 0)
        return false;
    size_t of_head = MIN((size_t)count, sizeof head), of_bytes = (size_t)count - of_head;
    return write_all(fd, (uint8_t *)&head + of_head, sizeof head - of_head) &&
           (of_bytes == length ||
            write_all(fd, (const uint8_t *)bytes + of_bytes, length - of_bytes));
}

bool call_read_record(int fd, size_t limit, struct buffer *out)
{
    uint32_t head;
    buffer_consume(out, out->length);
    if (read_fully(fd, &head, sizeof head) != sizeof head || le32toh(head) > limit)
        return false;
    size_t length = le32toh(head);
    if (read_fully(fd, buffer_reserve(out, length), length) != (ssize_t)length)
        return false;
    out->length = length;
    return true;
}

void call_append_record(struct buffer *out, const void *bytes, size_t length)
{
    uint32_t head = htole32((uint32_t)length);
    buffer_append(out, &head, sizeof head);
    if (length > 0)
        buffer_append(out, bytes, length);
}
