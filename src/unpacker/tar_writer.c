#include "unpacker/tar_writer.h"

#include <stdio.h>
#include <sys/sendfile.h>
#include <tar.h>

#include "base/bytes.h"
#include "base/files.h"

#define ATTRIBUTE_KEY "SCHILY.xattr."

enum {
    LONG_NAME_TYPE = 'L',
    LONG_TARGET_TYPE = 'K',
    PAX_TYPE = 'x',
    UNCOPIED_MIN = 64 * KIB
};

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, target[100];
    char magic[8], user[32], group[32], major[8], minor[8], unused[167];
};
_Static_assert(sizeof(struct header) == TAR_BLOCK, "a header is one block");

struct output {
    int fd;
    struct buffer pending;
    struct error *error;
};

/* Octal, or GNU's base 256 where that does not fit. */
static void set_number(char *field, size_t width, uint64_t value)
{
    if (value >> (3 * (width - 1)) == 0) {
        for (size_t i = width - 1; i-- > 0; value >>= 3)
            field[i] = (char)('0' + (value & 7));
        return;
    }
    for (size_t i = width - 1; i > 0; i--, value >>= 8)
        field[i] = (char)value;
    field[0] = (char)0x80;
}
#define SET_NUMBER(field, value) set_number(field, sizeof(field), value)

static void put_header(struct output *out, struct header *header, const struct inode *inode,
                       uint64_t size)
{
    SET_NUMBER(header->mode, inode->mode & 07777);
    SET_NUMBER(header->uid, inode->uid);
    SET_NUMBER(header->gid, inode->gid);
    SET_NUMBER(header->size, size);
    SET_NUMBER(header->time, inode->time);
    SET_NUMBER(header->major, inode->major);
    SET_NUMBER(header->minor, inode->minor);
    memcpy(header->magic, "ustar  ", sizeof header->magic);
    memset(header->checksum, ' ', sizeof header->checksum);
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof *header; i++)
        sum += ((const uint8_t *)header)[i];
    header->checksum[sizeof header->checksum - 2] = '\0';
    set_number(header->checksum, sizeof header->checksum - 1, sum);
    buffer_append(&out->pending, header, sizeof *header);
}

static void pad(struct output *out, uint64_t size)
{
    static const uint8_t zeros[TAR_BLOCK];
    buffer_append(&out->pending, zeros, -size % TAR_BLOCK);
}

static void put_extension(struct output *out, char type, const void *bytes, size_t size)
{
    put_header(out, &(struct header){.name = "extension", .type = type}, &(struct inode){0}, size);
    buffer_append(&out->pending, bytes, size);
    pad(out, size);
}

static void put_text(struct output *out, char field[100], char long_type, const char *text)
{
    size_t length = strlen(text);
    memcpy(field, text, MIN(length, 99));
    if (length > 99)
        put_extension(out, long_type, text, length + 1);
}

static void put_attributes(struct output *out, const struct attribute *attribute)
{
    AUTO_BUFFER struct buffer records = {0};
    for (; attribute; attribute = attribute->next) {
        char start[NAME_MAX + 40];
        size_t rest = strlen(" " ATTRIBUTE_KEY "=\n") + strlen(attribute->name) + attribute->size;
        /* A record's length counts its own digits. */
        size_t length = rest;
        for (int round = 0; round < 2; round++)
            length = rest + (size_t)snprintf(NULL, 0, "%zu", length);
        text_format(start, sizeof start, "%zu " ATTRIBUTE_KEY "%s=", length, attribute->name);
        buffer_append(&records, start, strlen(start));
        buffer_append(&records, attribute->value, attribute->size);
        buffer_append(&records, "\n", 1);
    }
    if (records.length)
        put_extension(out, PAX_TYPE, buffer_bytes(&records), records.length);
}

static bool flush(struct output *out, size_t threshold)
{
    if (out->pending.length < threshold)
        return true;
    if (!write_all(out->fd, buffer_bytes(&out->pending), out->pending.length))
        return fail(out->error, "cannot pass the data on");
    buffer_consume(&out->pending, out->pending.length);
    return true;
}

static bool put_data(struct output *out, struct extent data)
{
    uint64_t at = 0;
    if (data.size >= UNCOPIED_MIN) {
        if (!flush(out, 0))
            return false;
        /* Whatever this leaves is copied, and that way names the cause of a failure. */
        off_t place = (off_t)data.start;
        for (ssize_t count;
             at < data.size && (count = sendfile(out->fd, data.fd, &place, data.size - at)) > 0;)
            at += (uint64_t)count;
    }
    for (; at < data.size; at += READ_SIZE) {
        size_t length = MIN(READ_SIZE, data.size - at);
        if (!extent_read(data, at, buffer_reserve(&out->pending, length), length, out->error))
            return false;
        out->pending.length += length;
        if (!flush(out, READ_SIZE))
            return false;
    }
    pad(out, data.size);
    return true;
}

/* Without the leading slash. */
static const char *path_of(const struct node *node, char path[PATH_MAX])
{
    path[node->path_length] = '\0';
    for (; node->depth > 0; node = node->parent) {
        char *slash = path + node->parent->path_length;
        *slash = '/';
        memcpy(slash + 1, node->name, (size_t)(node->path_length - node->parent->path_length - 1));
    }
    return path + 1;
}

static char type_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFDIR:
        return DIRTYPE;
    case S_IFLNK:
        return SYMTYPE;
    case S_IFCHR:
        return CHRTYPE;
    case S_IFBLK:
        return BLKTYPE;
    case S_IFIFO:
        return FIFOTYPE;
    default:
        return REGTYPE;
    }
}

static bool put_node(struct output *out, const struct node *node)
{
    static char path[PATH_MAX];
    struct inode *inode = node->inode;
    struct header header = {.type = type_of(inode->mode)};
    put_text(out, header.name, LONG_NAME_TYPE, path_of(node, path));
    if (inode->written_as) {
        header.type = LNKTYPE;
        put_text(out, header.target, LONG_TARGET_TYPE, path_of(inode->written_as, path));
        put_header(out, &header, inode, 0);
        return true;
    }
    inode->written_as = node;
    if (inode->target)
        put_text(out, header.target, LONG_TARGET_TYPE, inode->target);
    put_attributes(out, inode->attributes);
    put_header(out, &header, inode, inode->data.size);
    return put_data(out, inode->data);
}

static bool put_children(struct output *out, const struct node *directory)
{
    for (struct list *at = directory->children.next; at != &directory->children; at = at->next) {
        const struct node *node = CONTAINER_OF(at, struct node, sibling);
        if (!put_node(out, node) || !flush(out, READ_SIZE) || !put_children(out, node))
            return false;
    }
    return true;
}

bool tar_write(struct root_tree *tree, int out, struct error *error)
{
    static const uint8_t end_mark[2 * TAR_BLOCK];
    struct output output = {.fd = out, .error = error};
    bool written = put_children(&output, tree->root);
    buffer_append(&output.pending, end_mark, sizeof end_mark);
    written = written && flush(&output, 0);
    buffer_free(&output.pending);
    return written;
}
