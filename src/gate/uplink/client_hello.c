#include "gate/uplink/client_hello.h"

enum {
    VERSION_MAJOR = 3,
    RECORD_MAX = 16384 + 2048,
    SSL2_SHORT_HEADER = 0x80,
    VERSION_AND_RANDOM_SIZE = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_OF_HOST = 0,
};

/* RFC 5246, E.2: a length, the message's type, and the client's highest version. */
static enum opening ssl2_opening(struct reader in)
{
    if ((take_u8(&in) & ~SSL2_SHORT_HEADER) > RECORD_MAX >> 8)
        return OPENING_NOT_TLS;
    take(&in, 1);
    if (take_u8(&in) != MESSAGE_CLIENT_HELLO)
        return in.failed ? OPENING_UNDECIDED : OPENING_NOT_TLS;
    uint16_t version = take_be16(&in);
    if (in.failed)
        return OPENING_UNDECIDED;
    return version == 2 || version >> 8 == VERSION_MAJOR ? OPENING_SSL2_HELLO : OPENING_NOT_TLS;
}

enum opening tls_opening(const uint8_t *bytes, size_t length)
{
    struct reader in = reader_of(bytes, length);
    uint8_t type = take_u8(&in);
    if (type & SSL2_SHORT_HEADER)
        return ssl2_opening(reader_of(bytes, length));
    if (!in.failed && (type < RECORD_CHANGE_CIPHER || type > RECORD_HEARTBEAT))
        return OPENING_NOT_TLS;
    uint16_t version = take_be16(&in), size = take_be16(&in);
    if (in.failed)
        return OPENING_UNDECIDED;
    /* RFC 8446, 5.1 has servers ignore the version, so another one proves nothing. But many binary
     * protocols begin with a length of 20 to 24, so then all the rest must fit. */
    bool is_tls = version >> 8 == VERSION_MAJOR;
    if (type != RECORD_HANDSHAKE || size == 0 || size > RECORD_MAX)
        return is_tls || (type == RECORD_ALERT && size == 2) ||
                       (type == RECORD_CHANGE_CIPHER && size == 1)
                   ? OPENING_OTHER_RECORD
                   : OPENING_NOT_TLS;
    if (take_u8(&in) == MESSAGE_CLIENT_HELLO)
        return OPENING_HELLO;
    return in.failed ? OPENING_UNDECIDED : is_tls ? OPENING_OTHER_RECORD : OPENING_NOT_TLS;
}

struct reader records_step(struct tls_records *records, struct reader *in)
{
    for (; records->header_seen < RECORD_HEADER_SIZE && in->left > 0; records->header_seen++) {
        uint8_t byte = take_u8(in);
        if (records->header_seen == 0)
            records->type = byte;
        records->left = (uint16_t)(records->left << 8 | byte); /* the last two are the length */
    }
    size_t size = MIN(records->left, in->left);
    records->left -= (uint16_t)size;
    if (records->header_seen == RECORD_HEADER_SIZE && records->left == 0)
        records->header_seen = 0;
    return reader_of(take(in, size), size);
}

static struct reader take_vector(struct reader *in, size_t length_width)
{
    size_t length = take_big_endian(in, length_width);
    const uint8_t *bytes = take(in, length);
    return (struct reader){.at = bytes, .left = bytes ? length : 0, .failed = !bytes};
}

/* One name and no more: servers differ in which of two they take. */
static bool take_server_name(struct reader extension, char name[NAME_SIZE])
{
    struct reader list = take_vector(&extension, 2);
    uint8_t kind = take_u8(&list);
    struct reader host = take_vector(&list, 2);
    char text[NAME_SIZE + 1];
    if (!reader_finished(&extension) || !reader_finished(&list) || kind != NAME_OF_HOST ||
        host.left == 0 || host.left >= sizeof text)
        return false;
    for (size_t i = 0; i < host.left; i++)
        text[i] = (char)(host.at[i] > ' ' && host.at[i] <= '~' ? host.at[i] : '?');
    text[host.left] = '\0';
    if (!name_canonical(text, name)) {
        text[NAME_SIZE - 1] = '\0';
        memcpy(name, text, NAME_SIZE);
        if (host.left >= NAME_SIZE)
            name[NAME_SIZE - 2] = '?';
    }
    return true;
}

enum refusal client_hello_name(struct reader message, char name[NAME_SIZE])
{
    bool is_hello = take_u8(&message) == MESSAGE_CLIENT_HELLO, named = false;
    struct reader hello = take_vector(&message, 3);
    take(&hello, VERSION_AND_RANDOM_SIZE);
    take_vector(&hello, 1); /* session */
    take_vector(&hello, 2); /* cipher suites */
    take_vector(&hello, 1); /* compression */
    struct reader extensions = hello.left > 0 ? take_vector(&hello, 2) : hello;
    if (!is_hello || !reader_finished(&message) || !reader_finished(&hello))
        return REFUSAL_MALFORMED;
    while (extensions.left > 0) {
        bool is_name = take_be16(&extensions) == EXTENSION_SERVER_NAME;
        struct reader extension = take_vector(&extensions, 2);
        if (extensions.failed || (is_name && (named || !take_server_name(extension, name))))
            return REFUSAL_MALFORMED;
        named |= is_name;
    }
    return named ? REFUSAL_NONE : REFUSAL_NO_NAME;
}
