/* The secrets, and the texts that would give them away. */
#pragma once

#include "wire/inspection_message.h"

enum {
    VALUES_REMEMBERED = 8, /* an earlier value may still be good, so it is still masked */
    /* The value itself, and its base64 at each of the three offsets that a Basic string can have.
     */
    NEEDLES_PER_VALUE = 4,
};

struct needle {
    char *text; /* NULL if unused */
    size_t length;
    bool before, after; /* that neighbour has some bits of the value too */
};

struct held_secret {
    char variable[SECRET_NAME_SIZE], placeholder[SECRET_NAME_SIZE];
    char headers[SECRET_HEADERS_MAX][SECRET_NAME_SIZE];
    char name[NAME_SIZE];
    uint16_t port;
    bool is_for_setup, is_unmasked;
    const char *value; /* NULL while there is none */
    char *imposed_value;
    uint64_t expires;
    struct needle needles[VALUES_REMEMBERED * NEEDLES_PER_VALUE];
    size_t values_seen;
    size_t reach;      /* at least the longest needle, with its neighbours */
    bool is_irregular; /* a value had characters that tokens seldom have */
};

struct vault {
    struct held_secret secrets[SECRETS_MAX];
    size_t count;
    unsigned near_misses; /* see mask_pause() */
};

/* INSPECTION_SECRET and INSPECTION_VALUE. */
void vault_declare(struct vault *vault, const struct inspection_message *message);
void vault_set_value(struct vault *vault, const struct inspection_message *message);
/* One bit for each secret of that host, on whichever port. */
uint64_t vault_secrets_of(const struct vault *vault, const char *name);
uint64_t vault_masked_secrets_of(const struct vault *vault, const char *name);
/* Its one header is set on every request, and it has no placeholder. */
bool secret_is_imposed(const struct held_secret *secret);
bool secret_is_available(const struct held_secret *secret);

static inline bool is_token_character(uint8_t c)
{
    static const bool table[256] = {
        ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['a' ... 'z'] = true, ['+'] = true,
        ['/'] = true,         ['='] = true,         ['-'] = true,         ['_'] = true,
        ['.'] = true,         ['~'] = true};
    return table[c];
}

void base64_encode(const void *bytes, size_t length, struct buffer *out);
MUST_CHECK bool base64_decode(const char *text, struct buffer *out);
