#include "recovery/evidence/tar.h"

#include <stdio.h>
#include <tar.h>

#include "base/bytes.h"
#include "base/text.h"

#define SPARSE_NAME "GNU.sparse.name="
#define SPARSE_SIZE "GNU.sparse.realsize="

enum {
    NAME_WIDTH = 100,
    ID_WIDTH = 8,
    NUMBER_WIDTH = 12,
    SIZE_AT = NAME_WIDTH + 3 * ID_WIDTH,
    CHECKSUM_AT = SIZE_AT + 2 * NUMBER_WIDTH,
    TYPE_AT = CHECKSUM_AT + ID_WIDTH,
    EXTENSION_TYPE = 'x',
    BASE_256 = 0x80
};

static void put_octal(struct writer *out, uint64_t value, size_t width)
{
    snprintf((char *)put_space(out, width), width, "%0*jo", (int)width - 1, (uintmax_t)value);
}

/* Octal ends below 8 GiB. */
static void put_wide_number(struct writer *out, uint64_t value)
{
    if (value < 8 * GIB) {
        put_octal(out, value, NUMBER_WIDTH);
        return;
    }
    put_le32(out, BASE_256);
    put_be64(out, value);
}

static uint64_t checksum_of(const uint8_t *block)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < TAR_BLOCK_SIZE; i++)
        sum += i >= CHECKSUM_AT && i < TYPE_AT ? ' ' : block[i];
    return sum;
}

static void put_header(const char *name, char type, uint64_t size, uint64_t time,
                       struct buffer *out)
{
    uint8_t block[TAR_BLOCK_SIZE] = {0};
    struct writer header = writer_of(block, sizeof block);
    memcpy(put_space(&header, NAME_WIDTH), name, strnlen(name, NAME_WIDTH));
    put_octal(&header, TUREAD | TUWRITE, ID_WIDTH);
    put_octal(&header, 0, ID_WIDTH);
    put_octal(&header, 0, ID_WIDTH);
    put_wide_number(&header, size);
    put_wide_number(&header, time);
    struct writer checksum = writer_of(put_space(&header, ID_WIDTH), ID_WIDTH);
    put_u8(&header, (uint8_t)type);
    put_zeros(&header, NAME_WIDTH);
    put_bytes(&header, TMAGIC, TMAGLEN);
    put_bytes(&header, TVERSION, TVERSLEN);
    put_octal(&checksum, checksum_of(block), ID_WIDTH - 1);
    put_u8(&checksum, ' ');
    buffer_append(out, block, sizeof block);
}

/* A record begins with its own length, those digits included. */
static void put_record(struct writer *out, const char *key, const char *value)
{
    char line[2 * TAR_NAME_SIZE];
    size_t length = strlen(key) + strlen(value) + strlen("99 \n");
    length += length > 99;
    text_format(line, sizeof line, "%zu %s%s\n", length, key, value);
    put_bytes(out, line, length);
}

void tar_put_headers(const struct tar_member *member, struct buffer *out)
{
    uint8_t block[TAR_BLOCK_SIZE] = {0};
    char size[24], stand_in[TAR_NAME_SIZE];
    struct writer records = writer_of(block, sizeof block);
    if (!member->is_sparse) {
        put_header(member->name, REGTYPE, member->size, member->time, out);
        return;
    }
    text_format(size, sizeof size, "%ju", (uintmax_t)member->size);
    put_record(&records, "GNU.sparse.major=", "1");
    put_record(&records, "GNU.sparse.minor=", "0");
    put_record(&records, SPARSE_NAME, member->name);
    put_record(&records, SPARSE_SIZE, size);
    /* What a tar that does not know the format calls the packed form. */
    text_format(stand_in, sizeof stand_in, "%s.sparse", member->name);
    put_header("extension", EXTENSION_TYPE, records.used, member->time, out);
    buffer_append(out, block, sizeof block);
    put_header(stand_in, REGTYPE, member->stored_size, member->time, out);
}

static bool read_number(const uint8_t *field, size_t width, uint64_t *value)
{
    struct reader in = reader_of(field, width);
    if (width == NUMBER_WIDTH && take_le32(&in) == BASE_256)
        return (*value = take_be64(&in)) <= INT64_MAX;
    size_t count = 0;
    for (*value = 0; count < width && field[count] >= '0' && field[count] <= '7'; count++)
        *value = *value << 3 | (uint64_t)(field[count] - '0');
    return count > 0;
}

bool tar_read_header(const uint8_t block[TAR_BLOCK_SIZE], struct tar_member *member,
                     bool *is_extension)
{
    uint64_t checksum;
    *member = (struct tar_member){0};
    *is_extension = block[TYPE_AT] == EXTENSION_TYPE;
    memcpy(member->name, block, NAME_WIDTH);
    bool readable = read_number(block + SIZE_AT, NUMBER_WIDTH, &member->size) &&
                    read_number(block + SIZE_AT + NUMBER_WIDTH, NUMBER_WIDTH, &member->time) &&
                    read_number(block + CHECKSUM_AT, ID_WIDTH, &checksum);
    member->stored_size = member->size;
    return readable && checksum == checksum_of(block);
}

void tar_read_extension(const char *text, struct tar_member *member)
{
    const char *name = strstr(text, SPARSE_NAME), *size = strstr(text, SPARSE_SIZE);
    if (!name || !size)
        return;
    name += strlen(SPARSE_NAME);
    size += strlen(SPARSE_SIZE);
    text_format(member->name, sizeof member->name, "%.*s", (int)strcspn(name, "\n"), name);
    member->is_sparse = text_to_number(size, strcspn(size, "\n"), INT64_MAX, &member->size);
}
