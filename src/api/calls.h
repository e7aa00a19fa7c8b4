/* The host's side of wire/call.h. */
#pragma once

#include "api/routes.h"
#include "wire/call.h"

/* Those that every call has. `user` may be "". */
void call_begin_words(const struct request *request, const char *verb, const char *user,
                      struct strings *words);
/* Returns the tunnel; or -1, having answered the request. */
int call_open(struct request *request, const struct strings *words);
/* In as many records as it needs, and the empty one. */
bool call_send_body(int tunnel, const void *bytes, size_t length);
/* As call_read_record(), but it fails once the client has gone. */
MUST_CHECK bool call_next_record(const struct request *request, int tunnel, size_t limit,
                                 struct buffer *out);
/* Its status, or 0 if there is none, or the client has gone meanwhile. */
uint16_t call_await_status(const struct request *request, int tunnel);
/* Passes on the guest's answer, and closes the tunnel, which may be -1. `type` is that of a
 * success. */
void call_relay(struct request *request, int tunnel, const char *type);
/* The same, after its status. */
void call_relay_body(struct request *request, int tunnel, uint16_t status, const char *type);

/* As RFC 4648 has it, with either alphabet, and with or without padding. */
MUST_CHECK bool base64_to_bytes(const char *text, struct buffer *out);
