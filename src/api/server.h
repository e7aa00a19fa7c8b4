/* `bulkhead serve`: E2B's API, as a front on the operations. */
#pragma once

#include <openssl/types.h>

#include "base/digest.h"
#include "operations/specification.h"

struct server_settings {
    struct specification specification; /* the operator's, for every sandbox */
    const char *listen, *domain, *certificate, *private_key;
    struct strings image_patterns;
    bool is_plain_anywhere;
    uint32_t max_sandboxes, max_connections;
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
    LAUNCHER_FD = 3
};

/* Until SIGINT or SIGTERM. */
MUST_CHECK bool api_serve(struct server_settings *settings, struct error *error);
