/* One connection from the guest. Its TLS handshake waits until the courier knows which version of
 * HTTP the server speaks, so that both sides speak the same and nothing is translated. */
#pragma once

#include "http/bridge.h"
#include "inspector/authority.h"

struct reception {
    struct loop loop;
    SSL_CTX *tls;
    struct authority authority;
};

void reception_prepare(struct reception *reception);
/* Owns both sockets. `name` is the one that was dialled. */
void reception_admit(struct reception *reception, const char *name, int link, int socket);
