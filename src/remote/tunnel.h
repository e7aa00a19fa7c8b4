/* A connection between a user and a task on a fleet's node: TLS, with both keys pinned. A process
 * at each end speaks that, so that the rest of Bulkhead has a plain socket, as it has to a guest.
 */
#pragma once

#include "base/json.h"
#include "base/process.h"
#include "remote/key.h"

struct tunnel {
    int fd;
    struct child process;
};

/* `task` has the `address`, `port` and `pin` of its listener. Takes over `request`, and returns the
 * answer, which may be a refusal; or NULL, if there was none. Close the tunnel either way. */
json_t *tunnel_open(struct tunnel *tunnel, const json_t *task, const struct key *key,
                    json_t *request, uint64_t timeout_ms, struct error *error);
/* What has not been sent yet is lost. Safe on a zeroed one. */
void tunnel_close(struct tunnel *tunnel);
#define AUTO_TUNNEL __attribute__((cleanup(tunnel_close)))

/* The task's end, for a process of its own. Only if the peer has that pin does it call `admit`,
 * with a plain socket that it closes afterwards. Returns when the connection is over. */
void tunnel_serve(int socket, const struct key *key, const char *peers_pin,
                  bool (*admit)(int plain, void *context), void *context);
