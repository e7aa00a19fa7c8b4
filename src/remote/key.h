/* The Ed25519 keys with which a user and a task on a fleet's node know each other. There is no
 * authority: each side has the other's public key, its pin, from Nomad. */
#pragma once

#include <openssl/types.h>

#include "base/base.h"

enum {
    KEY_SIZE = 32,
    PIN_SIZE = 2 * KEY_SIZE + 1
};

/* Any random bytes are one. */
struct key {
    uint8_t secret[KEY_SIZE];
};

/* In hexadecimal. */
void key_pin(const struct key *key, char pin[PIN_SIZE]);
/* Makes `context` show that key, and accept only the peer with that pin, which must outlive it. */
void key_secure(const struct key *key, const char *peers_pin, SSL_CTX *context);
