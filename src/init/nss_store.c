#include "init/nss_store.h"

#include "base/bytes.h"
#include "base/text.h"
#include "init/encodings.h"

/* Each column is a PKCS #11 attribute, by its number. NSS asks for several at once, and gets none
 * if one has no column, so the last five are there only to be NULL. */
#define TABLE "nssPublic"
#define SCHEMA                                                                                \
    "CREATE TABLE " TABLE " (id, a0, a1, a2, a3, a81, a82, a11, a80, a101, a102, ace5363b4, " \
    "ace536358, ace536359, ace53635a, ace53635b, ace536360, "                                 \
    "a170, ace534352, ace534373, ace534374, ace5363b5)"
#define LABEL "Bulkhead sandbox"

#define CKO_CERTIFICATE "\0\0\0\1"
#define CKO_NSS_TRUST "\xce\x53\x43\x53"
#define CKC_X_509 "\0\0\0\0"
#define CKT_NSS_TRUSTED_DELEGATOR "\xce\x53\x43\x52"
#define CKT_NSS_MUST_VERIFY_TRUST "\xce\x53\x43\x53"
#define CK_TRUE "\1"
#define CK_FALSE "\0"

enum {
    PAGE_SIZE = 64 * KIB, /* the largest, so that no row overflows */
    CERTIFICATE_MAX = 60 * KIB,
    NAME_OR_SERIAL_MAX = 256,
    FILE_HEADER_SIZE = 100,
    TABLE_PAGE = 2,
    LEAF_OF_TABLE = 13,
};

/* The kinds of a row's fields, as in "Database File Format", 2.1. The last two add their length. */
enum field_kind {
    FIELD_NULL = 0,
    FIELD_BYTE = 1,
    FIELD_BLOB = 12,
    FIELD_TEXT = 13,
};

/* Fields that it lacks at its end are NULL. */
struct row {
    struct buffer kinds, values;
};

static void append_varint(struct buffer *out, size_t value)
{
    for (unsigned shift = 21; shift > 0; shift -= 7)
        if (value >> shift)
            append_number(out, 0x80 | (value >> shift & 0x7f), 1);
    append_number(out, value & 0x7f, 1);
}

static void add_field(struct row *row, enum field_kind kind, const void *bytes, size_t length)
{
    append_varint(&row->kinds, kind >= FIELD_BLOB ? kind + 2 * length : kind);
    buffer_append(&row->values, bytes, length);
}

#define ADD_LITERAL(row, kind, literal) add_field(row, kind, literal, sizeof(literal) - 1)

/* Frees the rows. On the first page, `out` has the file's header already. */
static void append_page(struct buffer *out, struct row *rows, size_t count)
{
    AUTO_BUFFER struct buffer cells = {0};
    size_t starts[2];
    INVARIANT(count <= COUNT_OF(starts));
    for (size_t i = 0; i < count; i++) {
        size_t header_size = 1 + rows[i].kinds.length;
        starts[i] = cells.length;
        append_varint(&cells, header_size + rows[i].values.length);
        append_varint(&cells, i + 1);
        append_varint(&cells, header_size);
        buffer_append(&cells, buffer_bytes(&rows[i].kinds), rows[i].kinds.length);
        buffer_append(&cells, buffer_bytes(&rows[i].values), rows[i].values.length);
        buffer_free(&rows[i].kinds);
        buffer_free(&rows[i].values);
    }
    size_t cells_at = PAGE_SIZE - cells.length;
    append_number(out, LEAF_OF_TABLE, 1);
    append_number(out, 0, 2); /* no free block */
    append_number(out, count, 2);
    append_number(out, cells_at, 2);
    append_number(out, 0, 1); /* no fragments */
    for (size_t i = 0; i < count; i++)
        append_number(out, cells_at + starts[i], 2);
    size_t gap = cells_at - out->length % PAGE_SIZE;
    memset(buffer_reserve(out, gap), 0, gap);
    out->length += gap;
    buffer_append(out, buffer_bytes(&cells), cells.length);
}

static void append_first_page(struct buffer *out)
{
    /* clang-format off */
    static const uint8_t header[FILE_HEADER_SIZE] = {
        'S', 'Q', 'L', 'i', 't', 'e', ' ', 'f', 'o', 'r', 'm', 'a', 't', ' ', '3', 0,
        [17] = 1,          /* stands for pages of 64 KiB */
        [18] = 1, 1,       /* no write-ahead log */
        [21] = 64, 32, 32, /* fixed */
        [47] = 4,          /* the schema's format */
        [59] = 1,          /* UTF-8 */
    };
    /* clang-format on */
    struct row table = {0};
    ADD_LITERAL(&table, FIELD_TEXT, "table");
    ADD_LITERAL(&table, FIELD_TEXT, TABLE);
    ADD_LITERAL(&table, FIELD_TEXT, TABLE);
    add_field(&table, FIELD_BYTE, &(uint8_t){TABLE_PAGE}, 1);
    ADD_LITERAL(&table, FIELD_TEXT, SCHEMA);
    buffer_append(out, header, sizeof header);
    append_page(out, &table, 1);
}

/* Moves into a DER element, and returns the length of its contents. */
static size_t enter_element(struct reader *in)
{
    take(in, 1); /* its tag */
    size_t length = take_u8(in);
    if (length == 0x81)
        return take_u8(in);
    in->failed |= length == 0x80 || length > 0x82;
    return length == 0x82 ? take_be16(in) : length;
}

/* With its tag and length. */
static struct reader take_element(struct reader *in)
{
    struct reader element = *in;
    take(in, enter_element(in));
    element.left -= in->left;
    return element;
}

static void begin_object(struct row *row, uint8_t id, const char class[4], struct reader issuer,
                         struct reader serial)
{
    add_field(row, FIELD_BYTE, &id, 1);
    add_field(row, FIELD_BLOB, class, 4);
    ADD_LITERAL(row, FIELD_BLOB, CK_TRUE);  /* on the token */
    ADD_LITERAL(row, FIELD_BLOB, CK_FALSE); /* not private */
    ADD_LITERAL(row, FIELD_BLOB, LABEL);
    add_field(row, FIELD_BLOB, issuer.at, issuer.left);
    add_field(row, FIELD_BLOB, serial.at, serial.left);
}

bool nss_store_make(const char *pem, struct buffer *out)
{
    AUTO_BUFFER struct buffer der = {0}, padded = {0}, hash = {0};
    if (!pem_take_certificate(&pem, &der) || der.length > CERTIFICATE_MAX)
        return false;
    struct reader in = reader_of(buffer_bytes(&der), der.length);
    enter_element(&in); /* the certificate */
    enter_element(&in); /* its signed part */
    take_element(&in);  /* the version */
    struct reader serial = take_element(&in);
    take_element(&in); /* the algorithm */
    struct reader name = take_element(&in);
    if (in.failed || name.left > NAME_OR_SERIAL_MAX || serial.left > NAME_OR_SERIAL_MAX)
        return false;
    buffer_append(&padded, buffer_bytes(&der), der.length);
    append_sha1(&padded, &hash);

    struct row rows[2] = {0}, *certificate = &rows[0], *trust = &rows[1];
    begin_object(certificate, 1, CKO_CERTIFICATE, name, serial);
    add_field(certificate, FIELD_BLOB, buffer_bytes(&der), der.length);
    ADD_LITERAL(certificate, FIELD_BLOB, CKC_X_509);
    add_field(certificate, FIELD_BLOB, name.at, name.left);               /* its subject */
    add_field(certificate, FIELD_BLOB, buffer_bytes(&hash), hash.length); /* any ID will do */

    begin_object(trust, 2, CKO_NSS_TRUST, name, serial);
    for (int i = 0; i < 4; i++) /* the four that only the certificate has */
        add_field(trust, FIELD_NULL, "", 0);
    add_field(trust, FIELD_BLOB, buffer_bytes(&hash), hash.length);
    ADD_LITERAL(trust, FIELD_BLOB, CKT_NSS_TRUSTED_DELEGATOR); /* for servers */
    for (int i = 0; i < 3; i++)                                /* not for clients, code or mail */
        ADD_LITERAL(trust, FIELD_BLOB, CKT_NSS_MUST_VERIFY_TRUST);
    ADD_LITERAL(trust, FIELD_BLOB, CK_FALSE); /* no step-up */

    append_first_page(out);
    append_page(out, rows, COUNT_OF(rows));
    return true;
}
