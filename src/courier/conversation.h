/* The courier's work on one connection: it judges each request, adds secrets, and masks replies.
 * It takes nothing from the inspector on trust, and does no input or output itself. */
#pragma once

#include "base/list.h"
#include "courier/body_filter.h"
#include "courier/byte_range.h"
#include "http/endpoint.h"
#include "policy/policy.h"

/* What all connections share. */
struct courier {
    struct policy *policy;
    bool secrets_usable;
    struct vault vault;
    void (*report)(const struct inspection_message *message);
};

struct conversation {
    struct courier *courier;
    uint16_t id;
    char name[NAME_SIZE]; /* the supervisor's word, like the port */
    uint16_t port;
    struct address address; /* that it dialled */
    bool has_address, address_is_hosts_own;
    bool began_with_secrets; /* so that a request left over from the setup gets none */
    bool is_secure;          /* over TLS, to a server that was verified */
    struct buffer *to_inspector;

    struct endpoint *upstream; /* or, if there will be none, the answer to every request: */
    uint16_t failure_status;
    struct error failure;

    struct list exchanges;
    size_t exchange_count;
};

struct exchange {
    struct list node;
    uint32_t stream;
    char method[METHOD_SIZE], *path;
    uint64_t secrets_used;
    bool had_range;
    struct byte_range range;
    struct body_filter filter;
    uint64_t heard_at; /* when the server last sent a part of the body */
    bool request_ended, reply_begun, reply_ended;
};

enum {
    PAUSE_MS = 100 /* of silence, after which a server is taken to be waiting */
};

void conversation_open(struct conversation *conversation, struct courier *courier,
                       const struct inspection_message *link, struct buffer *to_inspector);
void conversation_set_address(struct conversation *conversation,
                              const struct inspection_message *upstream);
/* False if no honest inspector would have sent it. */
MUST_CHECK bool conversation_from_inspector(struct conversation *conversation,
                                            const struct http_message *message);
void conversation_from_server(struct conversation *conversation, const struct http_message *message,
                              uint64_t now);
/* Releases what is held back from replies that have paused. True if another may yet pause. */
bool conversation_look_for_pauses(struct conversation *conversation, uint64_t now);
/* Cuts the exchanges that the policy no longer allows. */
void conversation_judge_again(struct conversation *conversation);
/* From now on every request gets a 502 that says this, and the log hears of it. */
void conversation_fail(struct conversation *conversation, const char *why);
void conversation_close(struct conversation *conversation);

/* Whether that secret is for this part of the run: the setup, or what follows it. */
bool conversation_may_use(const struct conversation *conversation,
                          const struct held_secret *secret);
struct destination conversation_destination(const struct conversation *conversation);
