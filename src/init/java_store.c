#include "init/java_store.h"

#include "base/bytes.h"
#include "base/text.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define JKS_MAGIC 0xfeedfeed
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_CERTIFICATE_TYPE "\0\5X.509"
#define PKCS12_CERTIFICATE_TYPE "\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"

static void append_number(struct buffer *out, uint64_t value, size_t width)
{
    struct writer writer = writer_of(buffer_reserve(out, width), width);
    put_big_endian(&writer, value, width);
    out->length += width;
}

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
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while ((pem = strstr(pem, PEM_BEGIN))) {
        AUTO_BUFFER struct buffer decoded = {0};
        uint32_t bits = 0, bit_count = 0;
        for (pem += strlen(PEM_BEGIN); *pem && *pem != '-'; pem++) {
            const char *digit = strchr(digits, *pem);
            if (!digit)
                continue;
            bits = (bits << 6 | (uint32_t)(digit - digits)) & UINT16_MAX;
            if ((bit_count += 6) >= 8)
                append_number(&decoded, bits >> (bit_count -= 8), 1);
        }
        add_certificate(store, buffer_bytes(&decoded), decoded.length);
    }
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

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

static void sha1_block(uint32_t state[5], struct reader *in)
{
    uint32_t words[80], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        words[i] = i < 16 ? take_be32(in)
                          : rotate(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);
        uint32_t mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        uint32_t next = rotate(a, 5) + mixed + e + words[i];
        e = d;
        d = c;
        c = rotate(b, 30);
        b = a;
        a = next;
    }
    const uint32_t mixed[] = {a, b, c, d, e};
    for (size_t i = 0; i < COUNT_OF(mixed); i++)
        state[i] += mixed[i];
}

/* Only as the format's checksum (RFC 3174); init is static and has no libcrypto. */
static void append_sha1(struct buffer *message, struct buffer *out)
{
    uint32_t state[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    uint64_t bit_count = message->length * 8;
    for (append_number(message, 0x80, 1); message->length % 64 != 56;)
        append_number(message, 0, 1);
    append_number(message, bit_count, 8);
    for (struct reader in = reader_of(buffer_bytes(message), message->length); in.left;)
        sha1_block(state, &in);
    for (size_t i = 0; i < COUNT_OF(state); i++)
        append_number(out, state[i], 4);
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
