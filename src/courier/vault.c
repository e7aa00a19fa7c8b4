#include "courier/vault.h"

#include <openssl/evp.h>

#include "base/text.h"
#include "base/units.h"

enum {
    REACH_STEP = 64 /* so that what is held back does not tell a value's length */
};

void base64_encode(const void *bytes, size_t length, struct buffer *out)
{
    uint8_t *space = buffer_reserve(out, length / 3 * 4 + 5);
    out->length += (size_t)EVP_EncodeBlock(space, bytes, (int)length);
}

bool base64_decode(const char *text, struct buffer *out)
{
    AUTO_BUFFER struct buffer padded = {0};
    size_t digits = strcspn(text, "=");
    if (digits == 0 || digits % 4 == 1 || text[digits + strspn(text + digits, "=")])
        return false;
    buffer_append(&padded, text, digits);
    buffer_append(&padded, "==", -digits % 4);
    uint8_t *space = buffer_reserve(out, padded.length);
    if (EVP_DecodeBlock(space, buffer_bytes(&padded), (int)padded.length) < 0)
        return false;
    out->length += digits * 3 / 4;
    return true;
}

/* The digits that depend on the value alone, when `offset` bytes of a group come before it. */
static struct needle encoded_needle(const char *value, size_t offset)
{
    AUTO_BUFFER struct buffer shifted = {0}, encoded = {0};
    buffer_append(&shifted, "\0\0", offset);
    buffer_append(&shifted, value, strlen(value));
    base64_encode(buffer_bytes(&shifted), shifted.length, &encoded);
    size_t first = (offset * 8 + 5) / 6, end = shifted.length * 8 / 6;
    buffer_text(&encoded)[end] = '\0';
    return (struct needle){.text = copy_string((char *)buffer_bytes(&encoded) + first),
                           .length = end - first,
                           .before = offset > 0,
                           .after = shifted.length % 3 != 0};
}

static const char *remember(struct held_secret *secret, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(secret->needles); i += NEEDLES_PER_VALUE)
        if (secret->needles[i].text && text_equal(secret->needles[i].text, value))
            return secret->needles[i].text;
    struct needle *needles =
        &secret->needles[secret->values_seen++ % VALUES_REMEMBERED * NEEDLES_PER_VALUE];
    for (size_t i = 0; i < NEEDLES_PER_VALUE; i++) {
        free(needles[i].text);
        needles[i] = i ? encoded_needle(value, i - 1)
                       : (struct needle){.text = copy_string(value), .length = strlen(value)};
        secret->reach = MAX(secret->reach, ((needles[i].length + 2) / REACH_STEP + 1) * REACH_STEP);
    }
    for (const char *at = value; *at; at++)
        secret->is_irregular |= !is_token_character((uint8_t)*at);
    return needles[0].text;
}

void vault_declare(struct vault *vault, const struct inspection_message *message)
{
    INVARIANT(message->id == vault->count);
    struct held_secret *secret = &vault->secrets[vault->count++];
    text_format(secret->variable, sizeof secret->variable, "%s", message->text);
    memcpy(secret->headers, message->headers, sizeof secret->headers);
    text_format(secret->placeholder, sizeof secret->placeholder, "%s", message->placeholder);
    text_format(secret->name, sizeof secret->name, "%s", message->name);
    secret->port = message->port;
    secret->is_for_setup = message->is_for_setup;
    secret->is_unmasked = message->is_unmasked;
}

bool secret_is_imposed(const struct held_secret *secret)
{
    return !secret->placeholder[0];
}

/* Such a header may hold a token after a scheme, or a plain word that replies have as well. */
static const char *remember_imposed(struct held_secret *secret, const char *value)
{
    enum {
        MASKED_LENGTH_MIN = 12
    };
    const char *blank = strrchr(value, ' ');
    const char *masked = blank && strlen(blank + 1) >= MASKED_LENGTH_MIN ? blank + 1 : value;
    if (strlen(masked) >= MASKED_LENGTH_MIN)
        remember(secret, masked);
    free(secret->imposed_value);
    return secret->imposed_value = copy_string(value);
}

void vault_set_value(struct vault *vault, const struct inspection_message *message)
{
    struct held_secret *secret = &vault->secrets[message->id];
    if (!message->text[0])
        secret->value = NULL;
    else
        secret->value =
            (secret_is_imposed(secret) ? remember_imposed : remember)(secret, message->text);
    secret->expires = message->expires;
}

uint64_t vault_secrets_of(const struct vault *vault, const char *name)
{
    uint64_t which = 0;
    for (size_t i = 0; i < vault->count; i++)
        which |= (uint64_t)text_equal(vault->secrets[i].name, name) << i;
    return which;
}

uint64_t vault_masked_secrets_of(const struct vault *vault, const char *name)
{
    uint64_t which = vault_secrets_of(vault, name);
    for (size_t i = 0; i < vault->count; i++)
        which &= ~((uint64_t)vault->secrets[i].is_unmasked << i);
    return which;
}

bool secret_is_available(const struct held_secret *secret)
{
    return secret->value && (!secret->expires || unix_time_ms() < secret->expires);
}
