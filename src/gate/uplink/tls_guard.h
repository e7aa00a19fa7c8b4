/* Holds back each ClientHello of a flow until it is whole and has named the host that was dialled.
 * It decides only; its caller does the writing. */
#pragma once

#include "base/siphash.h"
#include "gate/uplink/client_hello.h"

enum {
    HELLO_MAX = 64 * KIB, /* with its records' headers. Post-quantum ones are near 2 KiB. */
    HELLOS_MAX = 256,     /* that are incomplete at once */
    ALERT_SIZE = 7,
};

struct held_hello {
    struct held_hello *next_free;
    uint32_t length, scanned, written;
    uint32_t message_seen, message_header;
    bool approved;
    char name[NAME_SIZE];
    uint8_t bytes[HELLO_MAX];
};

struct hellos {
    struct hash_key hash_key;
    struct held_hello *free;
    uint32_t slots_touched;
    uint8_t message[HELLO_MAX];
    struct held_hello slots[HELLOS_MAX];
};

/* A zeroed one lets everything pass. */
struct tls_guard {
    struct hellos *hellos;
    struct held_hello *held;
    uint64_t name_hash; /* keyed; the name itself would more than double a flow's size */
    struct tls_records from_guest, from_server;
    enum refusal refusal;
    bool watching, is_tls;
    bool server_spoke, server_accepted;
    uint8_t hellos_passed;
    uint8_t server_hello_seen; /* bytes of it */
};

void guard_begin(struct tls_guard *guard, struct hellos *hellos, const char *name);
void guard_end(struct tls_guard *guard);

static inline bool guard_active(const struct tls_guard *guard)
{
    return guard->watching || guard->held;
}

/* The guest's bytes go through these three, in this order. */

/* What was held and is now approved. It goes first; add what went with guard_flushed(). */
struct reader guard_approved(const struct tls_guard *guard);
void guard_flushed(struct tls_guard *guard, size_t length);
/* How many of the next bytes need no look. Tell what went with guard_passed(). */
size_t guard_passable(const struct tls_guard *guard, const uint8_t *bytes, size_t length);
void guard_passed(struct tls_guard *guard, const uint8_t *bytes, size_t length);
/* If none is passable. Returns how many it took: 0 after a refusal, or while all slots are taken.
 */
size_t guard_hold(struct tls_guard *guard, const uint8_t *bytes, size_t length);

/* These two may approve or refuse what is held, too. */
void guard_guest_finished(struct tls_guard *guard);
/* Each of the server's bytes once, before the guest sees it. */
void guard_hear_server(struct tls_guard *guard, const uint8_t *bytes, size_t length);

/* What tells the guest's TLS library of the refusal. */
void guard_put_alert(const struct tls_guard *guard, uint8_t out[ALERT_SIZE]);
