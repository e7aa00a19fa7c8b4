#include "gate/uplink/dns_records.h"

#include "wire/names.h"

enum {
    IS_POINTER = 0xc0,
    WIRE_NAME_MAX = 255,
    POINTERS_MAX = 128 /* one for each label that a name can have */
};

struct name {
    uint8_t bytes[WIRE_NAME_MAX];
    size_t length;
};

/* Without its compression. `whole` is the message that pointers lead into. */
static bool take_name(struct reader *in, struct reader whole, struct name *name)
{
    struct writer out = writer_of(name->bytes, sizeof name->bytes);
    struct reader elsewhere;
    for (unsigned pointers = 0; !in->failed && pointers <= POINTERS_MAX;) {
        uint8_t length = take_u8(in);
        if (length >= IS_POINTER) {
            size_t offset = (size_t)(length - IS_POINTER) << 8 | take_u8(in);
            if (in->failed)
                return false;
            elsewhere = whole;
            take(in = &elsewhere, offset);
            pointers++;
            continue;
        }
        const uint8_t *label = take(in, length);
        if (in->failed || length > DNS_LABEL_MAX || out.used + 1 + length > sizeof name->bytes)
            return false;
        put_u8(&out, length);
        put_bytes(&out, label, length);
        name->length = out.used;
        if (length == 0)
            return true;
    }
    return false;
}

static bool is_texts(struct reader data)
{
    while (data.left > 0 && !data.failed)
        take(&data, take_u8(&data));
    return !data.failed;
}

/* The data of an MX or SRV record is numbers and then a name. */
static bool copy_record(struct reader data, struct reader whole, uint16_t type, uint32_t ttl,
                        struct writer *out)
{
    struct name target = {0};
    size_t fixed = type == DNS_TYPE_TXT ? data.left : type == DNS_TYPE_MX ? 2 : 6;
    bool is_sound = type != DNS_TYPE_TXT || is_texts(data);
    const uint8_t *start = take(&data, fixed);
    if (!is_sound || (type != DNS_TYPE_TXT && !take_name(&data, whole, &target)) ||
        !reader_finished(&data) || out->used + 12 + fixed + target.length > out->capacity)
        return false;
    put_be16(out, DNS_POINTER_TO_QUESTION);
    put_be16(out, type);
    put_be16(out, DNS_CLASS_INTERNET);
    put_be32(out, ttl);
    put_be16(out, (uint16_t)(fixed + target.length));
    put_bytes(out, start, fixed);
    put_bytes(out, target.bytes, target.length);
    return true;
}

int dns_copy_records(const uint8_t *answer, size_t size, uint16_t type, struct writer *out)
{
    const struct reader whole = reader_of(answer, size);
    struct reader in = whole;
    struct name owner;
    int copied = 0;
    take(&in, 4);
    uint16_t questions = take_be16(&in), records = take_be16(&in);
    take(&in, 4);
    if (questions != 1 || !take_name(&in, whole, &owner) || !take(&in, 4))
        return -1;
    while (records-- > 0) {
        if (!take_name(&in, whole, &owner))
            return -1;
        uint16_t its_type = take_be16(&in), class = take_be16(&in);
        uint32_t ttl = take_be32(&in);
        uint16_t length = take_be16(&in);
        const uint8_t *data = take(&in, length);
        bool is_wanted = its_type == type && class == DNS_CLASS_INTERNET;
        if (in.failed ||
            (is_wanted && !copy_record(reader_of(data, length), whole, type, ttl, out)))
            return -1;
        copied += is_wanted;
    }
    return copied;
}
