#include "gate/uplink/tls_guard.h"

enum {
    SERVER_RANDOM_AT = MESSAGE_HEADER_SIZE + 2,
    SERVER_RANDOM_END = SERVER_RANDOM_AT + 32,
    ALERT_FATAL = 2,
    ALERT_ACCESS_DENIED = 49,
    ALERT_DECODE_ERROR = 50,
};

/* RFC 8446, 4.1.3: a ServerHello with this for its random bytes asks for another ClientHello. */
static const uint8_t retry_request[] = {
    0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
    0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c};

static uint64_t hash_name(const struct hellos *hellos, const char *name)
{
    return siphash(&hellos->hash_key, name, strlen(name));
}

void guard_begin(struct tls_guard *guard, struct hellos *hellos, const char *name)
{
    *guard = (struct tls_guard){
        .hellos = hellos, .name_hash = hash_name(hellos, name), .watching = name[0] != '\0'};
}

static struct held_hello *take_slot(struct hellos *hellos)
{
    struct held_hello *slot = hellos->free;
    if (slot)
        hellos->free = slot->next_free;
    else if (hellos->slots_touched < HELLOS_MAX)
        slot = &hellos->slots[hellos->slots_touched++];
    if (slot)
        memset(slot, 0, offsetof(struct held_hello, bytes));
    return slot;
}

void guard_end(struct tls_guard *guard)
{
    if (!guard->held)
        return;
    guard->held->next_free = guard->hellos->free;
    guard->hellos->free = guard->held;
    guard->held = NULL;
}

static void stop_watching(struct tls_guard *guard)
{
    guard->watching = false;
    if (guard->held)
        guard->held->approved = true;
}

/* Later handshake records are encrypted, or are not hellos. Only one retry can be asked for. */
static void stop_if_settled(struct tls_guard *guard)
{
    if (!guard->held && (guard->server_accepted || (guard->server_hello_seen == SERVER_RANDOM_END &&
                                                    guard->hellos_passed > 1)))
        stop_watching(guard);
}

struct reader guard_approved(const struct tls_guard *guard)
{
    const struct held_hello *held = guard->held;
    return held && held->approved
               ? reader_of(held->bytes + held->written, held->length - held->written)
               : reader_of(NULL, 0);
}

void guard_flushed(struct tls_guard *guard, size_t length)
{
    guard->held->written += (uint32_t)length;
    if (guard->held->written == guard->held->length)
        guard_end(guard);
    stop_if_settled(guard);
}

static enum opening opening_of(const struct tls_guard *guard, const uint8_t *bytes, size_t length)
{
    enum opening opening = tls_opening(bytes, length);
    /* No TLS server speaks first, so then only an unmistakable hello is one. */
    return guard->server_spoke && opening != OPENING_HELLO ? OPENING_NOT_TLS : opening;
}

size_t guard_passable(const struct tls_guard *guard, const uint8_t *bytes, size_t length)
{
    if (guard->held)
        return 0;
    if (!guard->watching)
        return length;
    if (!guard->is_tls)
        return opening_of(guard, bytes, length) == OPENING_NOT_TLS ? length : 0;
    /* Early data and ChangeCipherSpec may come between two hellos. */
    struct tls_records records = guard->from_guest;
    struct reader in = reader_of(bytes, length);
    while (in.left > 0 && !(between_records(&records) && in.at[0] == RECORD_HANDSHAKE))
        records_step(&records, &in);
    return length - in.left;
}

void guard_passed(struct tls_guard *guard, const uint8_t *bytes, size_t length)
{
    if (!guard->is_tls && length > 0)
        stop_watching(guard);
    for (struct reader in = reader_of(bytes, length); guard->watching && in.left > 0;)
        records_step(&guard->from_guest, &in);
}

static enum refusal judge_hello(struct tls_guard *guard)
{
    struct held_hello *held = guard->held;
    struct writer message = writer_of(guard->hellos->message, HELLO_MAX);
    struct tls_records records = {0};
    for (struct reader in = reader_of(held->bytes, held->length); in.left > 0;) {
        struct reader body = records_step(&records, &in);
        put_bytes(&message, body.at, body.left);
    }
    enum refusal refusal = client_hello_name(reader_of(message.start, message.used), held->name);
    if (refusal != REFUSAL_NONE)
        return refusal;
    if (hash_name(guard->hellos, held->name) != guard->name_hash)
        return REFUSAL_OTHER_NAME;
    held->approved = true;
    guard->hellos_passed = (uint8_t)MIN(guard->hellos_passed + 1, 2);
    return REFUSAL_NONE;
}

/* Goes on through what is held. What lies behind the hello's last record is let go of. */
static enum refusal scan_hello(struct tls_guard *guard)
{
    struct held_hello *held = guard->held;
    struct reader in = reader_of(held->bytes + held->scanned, held->length - held->scanned);
    while (in.left > 0) {
        struct reader body = records_step(&guard->from_guest, &in);
        for (; body.left > 0 && held->message_seen < MESSAGE_HEADER_SIZE; held->message_seen++)
            held->message_header = held->message_header << 8 | take_u8(&body);
        held->message_seen += (uint32_t)body.left;
        if (guard->from_guest.type != RECORD_HANDSHAKE)
            return REFUSAL_MALFORMED;
        if (held->message_seen < MESSAGE_HEADER_SIZE)
            continue;
        uint32_t size = MESSAGE_HEADER_SIZE + (held->message_header & 0xffffff);
        if (held->message_header >> 24 != MESSAGE_CLIENT_HELLO || size > HELLO_MAX)
            return REFUSAL_MALFORMED;
        if (held->message_seen >= size) {
            held->length -= (uint32_t)in.left;
            /* RFC 8446, 5.1: a hello ends its record. */
            return between_records(&guard->from_guest) ? judge_hello(guard) : REFUSAL_MALFORMED;
        }
    }
    held->scanned = held->length;
    return held->length == HELLO_MAX ? REFUSAL_MALFORMED : REFUSAL_NONE;
}

static enum refusal look_at_held(struct tls_guard *guard)
{
    switch (guard->is_tls ? OPENING_HELLO
                          : opening_of(guard, guard->held->bytes, guard->held->length)) {
    case OPENING_HELLO:
        guard->is_tls = true;
        return scan_hello(guard);
    case OPENING_SSL2_HELLO:
        return REFUSAL_NO_NAME;
    case OPENING_OTHER_RECORD:
        return REFUSAL_MALFORMED;
    case OPENING_NOT_TLS:
        stop_watching(guard);
        return REFUSAL_NONE;
    default:
        return REFUSAL_NONE;
    }
}

size_t guard_hold(struct tls_guard *guard, const uint8_t *bytes, size_t length)
{
    if (guard->refusal || (!guard->held && !(guard->held = take_slot(guard->hellos))))
        return 0;
    struct held_hello *held = guard->held;
    uint32_t before = held->length;
    INVARIANT(!held->approved);
    held->length += (uint32_t)MIN(length, HELLO_MAX - before);
    memcpy(held->bytes + before, bytes, held->length - before);
    guard->refusal = look_at_held(guard);
    return held->length - before;
}

void guard_guest_finished(struct tls_guard *guard)
{
    if (guard->refusal || !guard->held || guard->held->approved)
        return;
    if (guard->is_tls)
        guard->refusal = REFUSAL_MALFORMED;
    else
        stop_watching(guard);
}

/* Whatever is not a plain ServerHello counts as a request to retry. */
static void hear_server_hello(struct tls_guard *guard, struct reader body)
{
    while (body.left > 0 && guard->server_hello_seen < SERVER_RANDOM_END) {
        uint8_t byte = take_u8(&body), at = guard->server_hello_seen++;
        if (at == 0 && byte != MESSAGE_SERVER_HELLO)
            guard->server_hello_seen = SERVER_RANDOM_END;
        if (at >= SERVER_RANDOM_AT && byte != retry_request[at - SERVER_RANDOM_AT])
            guard->server_accepted = true;
    }
}

void guard_hear_server(struct tls_guard *guard, const uint8_t *bytes, size_t length)
{
    if (!guard->watching || guard->refusal || length == 0)
        return;
    guard->server_spoke = true;
    if (guard->held && !guard->is_tls)
        stop_watching(guard);
    for (struct reader in = reader_of(bytes, length); guard->hellos_passed && in.left > 0;) {
        struct reader body = records_step(&guard->from_server, &in);
        if (guard->from_server.type == RECORD_HANDSHAKE)
            hear_server_hello(guard, body);
    }
    stop_if_settled(guard);
}

void guard_put_alert(const struct tls_guard *guard, uint8_t out[ALERT_SIZE])
{
    struct writer alert = writer_of(out, ALERT_SIZE);
    put_bytes(&alert, (uint8_t[]){RECORD_ALERT, 3, 3, 0, 2, ALERT_FATAL}, ALERT_SIZE - 1);
    put_u8(&alert, guard->refusal == REFUSAL_MALFORMED ? ALERT_DECODE_ERROR : ALERT_ACCESS_DENIED);
}
