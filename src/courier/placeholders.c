#include "courier/placeholders.h"

#include <strings.h>

#include "base/text.h"
#include "wire/public_prefix.h"

#define BASIC "Basic "

_Static_assert(SECRET_HEADERS_MAX <= 8, "headers_used has a bit for each");

static const uint8_t *find(const struct buffer *text, const struct held_secret *secret)
{
    if (text->length == 0 || secret_is_imposed(secret))
        return NULL;
    return memmem(buffer_bytes(text), text->length, secret->placeholder,
                  strlen(secret->placeholder));
}

/* Any public prefix goes with it: a program may remember that of an earlier value, or none. */
static void replace(struct buffer *text, const uint8_t *found, const struct held_secret *secret)
{
    AUTO_BUFFER struct buffer before = *text;
    const char *value = secret->value ? secret->value : "";
    const uint8_t *bytes = buffer_bytes(&before);
    size_t start = (size_t)(found - bytes), end = start + strlen(secret->placeholder);
    if (*public_prefix_of(value))
        start -= public_prefix_at_end(bytes, start);
    *text = (struct buffer){0};
    buffer_append(text, bytes, start);
    buffer_append(text, value, strlen(value));
    buffer_append(text, bytes + end, before.length - end);
}

/* 0 if it is not one of that secret's. */
static uint8_t bit_of_header(const struct held_secret *secret, const char *name)
{
    for (size_t i = 0; i < SECRET_HEADERS_MAX; i++)
        if (strcasecmp(secret->headers[i], name) == 0)
            return (uint8_t)(1U << i);
    return 0;
}

static bool could_be_named(const char *header)
{
    return !http_field_is_reserved(header) && strlen(header) < SECRET_NAME_SIZE;
}

/* Takes either the secrets that are `usable` now, or the others. True if it replaced any. */
static bool replace_each(struct placeholders *placeholders, const struct conversation *conversation,
                         bool usable, const char *header, struct buffer *text)
{
    const struct vault *vault = &conversation->courier->vault;
    bool has_replaced = false;
    for (size_t i = 0; i < vault->count; i++) {
        const struct held_secret *secret = &vault->secrets[i];
        bool is_its_host =
            secret->port == conversation->port && text_equal(secret->name, conversation->name);
        if (!is_its_host || conversation_may_use(conversation, secret) != usable)
            continue;
        const uint8_t *found = find(text, secret);
        uint8_t bit = bit_of_header(secret, header);
        if (found && !bit && usable && could_be_named(header))
            placeholders->misplaced_in[i] = header;
        if (!found || !bit || (placeholders->headers_used[i] & bit))
            continue;
        replace(text, found, secret);
        placeholders->headers_used[i] |= bit;
        placeholders->replaced |= UINT64_C(1) << i;
        has_replaced = true;
    }
    return has_replaced;
}

/* One that is not usable gets the request refused. But a variable may be given both for the setup
 * and for later, so the one that is usable has the first turn. */
static bool replace_all(struct placeholders *placeholders, const struct conversation *conversation,
                        const char *header, struct buffer *text)
{
    bool has_replaced = replace_each(placeholders, conversation, true, header, text);
    return replace_each(placeholders, conversation, false, header, text) || has_replaced;
}

static bool is_imposed_here(const struct held_secret *secret,
                            const struct conversation *conversation)
{
    return secret_is_imposed(secret) && secret->port == conversation->port &&
           text_equal(secret->name, conversation->name);
}

void placeholders_add_imposed(struct placeholders *placeholders,
                              const struct conversation *conversation, struct buffer *out)
{
    const struct vault *vault = &conversation->courier->vault;
    for (size_t i = 0; i < vault->count; i++) {
        const struct held_secret *secret = &vault->secrets[i];
        if (!is_imposed_here(secret, conversation))
            continue;
        fields_add(out, secret->headers[0], secret->value ? secret->value : "");
        placeholders->replaced |= UINT64_C(1) << i;
    }
}

void placeholders_add_field(struct placeholders *placeholders,
                            const struct conversation *conversation, struct field field,
                            struct buffer *out)
{
    AUTO_BUFFER struct buffer value = {0}, decoded = {0};
    const size_t scheme = strlen(BASIC);
    const struct vault *vault = &conversation->courier->vault;
    for (size_t i = 0; i < vault->count; i++)
        if (is_imposed_here(&vault->secrets[i], conversation) &&
            bit_of_header(&vault->secrets[i], field.name))
            return;
    if (strncasecmp(field.value, BASIC, scheme) == 0 &&
        base64_decode(field.value + scheme + strspn(field.value + scheme, " "), &decoded) &&
        replace_all(placeholders, conversation, field.name, &decoded)) {
        buffer_append(&value, field.value, scheme);
        base64_encode(buffer_bytes(&decoded), decoded.length, &value);
    } else {
        buffer_append(&value, field.value, strlen(field.value));
        replace_all(placeholders, conversation, field.name, &value);
    }
    fields_add(out, field.name, buffer_text(&value));
}
