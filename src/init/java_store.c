#include "init/java_store.h"

#include "base/bytes.h"
#include "base/text.h"
#include "init/encodings.h"

#define JKS_MAGIC 0xfeedfeed
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_CERTIFICATE_TYPE "\0\5X.509"
#define PKCS12_CERTIFICATE_TYPE "\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"

/* One entry that Java cannot parse spoils the whole store, so each must at least be whole. */
static void add_certificate(struct java_store *store, const uint8_t *bytes, size_t available)
{
    char alias[16];
    struct reader in = reader_of(bytes, available);
    bool is_sequence = take_be16(&in) == 0x3082;
    size_t length = take_be16(&in);
    if (!is_sequence || !take(&in, length))
        return;
    text_format(alias, sizeof alias, "ca-%u", store->count++);
    append_number(&store->entries, JKS_TRUSTED_CERTIFICATE, 4);
    append_number(&store->entries, strlen(alias), 2);
    buffer_append(&store->entries, alias, strlen(alias));
    append_number(&store->entries, 0, 8); /* its date */
    buffer_append(&store->entries, JKS_CERTIFICATE_TYPE, sizeof JKS_CERTIFICATE_TYPE - 1);
    append_number(&store->entries, available - in.left, 4);
    buffer_append(&store->entries, bytes, available - in.left);
}

void java_store_add_pem(struct java_store *store, const char *pem)
{
    for (struct buffer der = {0}; pem_take_certificate(&pem, &der); buffer_free(&der))
        add_certificate(store, buffer_bytes(&der), der.length);
}

/* Each certificate lies a fixed distance after the mark of its type. */
static void add_marked(struct java_store *store, const struct buffer *other, const char *mark,
                       size_t mark_length, size_t gap)
{
    struct reader in = reader_of(buffer_bytes(other), other->length);
    for (const uint8_t *found;
         in.at && in.left && (found = memmem(in.at, in.left, mark, mark_length));)
        if (take(&in, (size_t)(found - in.at) + mark_length + gap))
            add_certificate(store, in.at, in.left);
}

void java_store_add_store(struct java_store *store, const struct buffer *other)
{
    add_marked(store, other, JKS_CERTIFICATE_TYPE, sizeof JKS_CERTIFICATE_TYPE - 1, 4);
    add_marked(store, other, PKCS12_CERTIFICATE_TYPE, sizeof PKCS12_CERTIFICATE_TYPE - 1, 8);
}

void java_store_finish(struct java_store *store, struct buffer *out)
{
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    AUTO_BUFFER struct buffer summed = {0};
    append_number(out, JKS_MAGIC, 4);
    append_number(out, JKS_VERSION, 4);
    append_number(out, store->count, 4);
    buffer_append(out, buffer_bytes(&store->entries), store->entries.length);
    buffer_append(&summed, salt, sizeof salt - 1);
    buffer_append(&summed, buffer_bytes(out), out->length);
    append_sha1(&summed, out);
    buffer_free(&store->entries);
}
