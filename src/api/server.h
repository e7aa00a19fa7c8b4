/* `bulkhead serve`: E2B's API, as a front on the operations. */
#pragma once

#include <openssl/types.h>

#include "api/scope.h"
#include "base/digest.h"
#include "operations/specification.h"

/* What a server needs that has no sandboxes of its own, and passes requests to tasks on a fleet. */
struct front {
    void (*take_key)(struct front *front, const struct digest *api_key);
    /* Makes a new task. */
    bool (*place)(struct front *front, char scope[SCOPE_SIZE], struct error *error);
    /* A connection to that task's server, or -1. Close it either way. */
    int (*open_task)(struct front *front, const char *scope, struct error *error);
    void (*close_task)(struct front *front);
    json_t *(*gather_holdings)(struct front *front, struct error *error);
};

struct server_settings {
    struct specification specification; /* the operator's, for every sandbox */
    const char *listen, *domain, *certificate, *private_key;
    struct strings image_patterns;
    bool is_plain_anywhere;
    uint32_t max_sandboxes, max_connections;
    struct front *front; /* NULL unless it is one */
};

/* What each of its processes knows. */
struct server {
    const struct server_settings *settings;
    SSL_CTX *tls; /* NULL without */
    uint16_t port;
    struct digest key; /* of the API key */
    uint8_t upload_key[32];
};

/* Every process of the server but the first has the launcher's socket here. */
enum {
    LAUNCHER_FD = 3,
    CLIENT_FD /* in a connection's */
};

MUST_CHECK bool server_start_process(const struct server *server, int launcher,
                                     int (*run)(const void *server), int client,
                                     struct child *child, struct error *error);
/* With its port, as the SDKs want it. */
json_t *server_domain(const struct server *server);

/* Mistakes show now, to the operator, and not at a client's first call. */
MUST_CHECK bool api_check_specification(struct specification *specification, struct error *error);
/* Until SIGINT or SIGTERM. */
MUST_CHECK bool api_serve(struct server_settings *settings, struct error *error);
