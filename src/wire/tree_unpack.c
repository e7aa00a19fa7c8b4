#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/files.h"
#include "base/units.h"
#include "wire/tree.h"

struct unpacker {
    int in;
    uint8_t bytes[2 * TREE_CHUNK_MAX];
    size_t start, end;
    uint64_t size, entries;
    const struct tree_target *target;
    struct error *error;
};

struct entry {
    char name[NAME_MAX + 1];
    mode_t mode;
    struct timespec times[2];
};

/* The next `length` bytes, valid until the next call. */
static bool pull(struct unpacker *unpacker, size_t length, struct reader *out)
{
    if (unpacker->end - unpacker->start < length) {
        memmove(unpacker->bytes, unpacker->bytes + unpacker->start,
                unpacker->end - unpacker->start);
        unpacker->end -= unpacker->start;
        unpacker->start = 0;
    }
    while (unpacker->end - unpacker->start < length) {
        ssize_t count = read(unpacker->in, unpacker->bytes + unpacker->end,
                             sizeof unpacker->bytes - unpacker->end);
        if (count <= 0)
            return fail(unpacker->error, "the stream of files ends too early");
        unpacker->end += (size_t)count;
    }
    *out = reader_of(unpacker->bytes + unpacker->start, length);
    unpacker->start += length;
    return true;
}

static bool malformed(struct unpacker *unpacker)
{
    return fail(unpacker->error, "the stream of files is malformed");
}

static bool charge(struct unpacker *unpacker, uint64_t size)
{
    unpacker->size += size;
    return unpacker->size <= unpacker->target->size_max ||
           fail(unpacker->error, "the files come to more than %s; raise --disk",
                format_size(unpacker->target->size_max).text);
}

static bool pull_chunk(struct unpacker *unpacker, struct reader *chunk)
{
    if (!pull(unpacker, 4, chunk))
        return false;
    uint32_t length = take_le32(chunk);
    if (length > TREE_CHUNK_MAX)
        return malformed(unpacker);
    return charge(unpacker, length) && pull(unpacker, length, chunk);
}

static bool pull_entry(struct unpacker *unpacker, struct entry *entry)
{
    struct reader in;
    if (++unpacker->entries > TREE_ENTRIES_MAX)
        return fail(unpacker->error, "there are more than %d files", TREE_ENTRIES_MAX);
    if (!charge(unpacker, TREE_ENTRY_COST) || !pull(unpacker, TREE_ENTRY_SIZE, &in))
        return false;
    entry->mode = take_le16(&in) & 0777U;
    entry->times[0] = (struct timespec){.tv_nsec = UTIME_OMIT};
    entry->times[1].tv_sec = (time_t)take_le64(&in);
    entry->times[1].tv_nsec = take_le32(&in) % 1000000000;
    if (!pull(unpacker, take_u8(&in), &in))
        return false;
    take_string(&in, in.left, entry->name, sizeof entry->name);
    return (!in.failed && entry->name[0] && !strchr(entry->name, '/') &&
            !text_equal(entry->name, ".") && !text_equal(entry->name, "..")) ||
           malformed(unpacker);
}

static bool cannot_write(struct unpacker *unpacker, const struct entry *entry)
{
    return fail_errno(unpacker->error, "cannot write %s", entry->name);
}

static bool unpack_file(struct unpacker *unpacker, int parent, const struct entry *entry)
{
    AUTO_CLOSE int fd =
        openat(parent, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->mode | S_IRUSR);
    if (fd < 0)
        return cannot_write(unpacker, entry);
    for (struct reader chunk; pull_chunk(unpacker, &chunk);) {
        if (chunk.left == 0)
            return futimens(fd, entry->times) == 0 || cannot_write(unpacker, entry);
        if (!write_all(fd, chunk.at, chunk.left))
            return cannot_write(unpacker, entry);
    }
    return false;
}

static bool unpack_link(struct unpacker *unpacker, int parent, const struct entry *entry)
{
    char target[PATH_MAX];
    struct reader chunk, last;
    if (!pull_chunk(unpacker, &chunk))
        return false;
    take_string(&chunk, chunk.left, target, sizeof target);
    if (!pull_chunk(unpacker, &last))
        return false;
    if (chunk.failed || last.left > 0)
        return malformed(unpacker);
    return symlinkat(target, parent, entry->name) == 0 || cannot_write(unpacker, entry);
}

static bool unpack_children(struct unpacker *unpacker, int parent, size_t depth);

static bool unpack_directory(struct unpacker *unpacker, int parent, const struct entry *entry,
                             size_t depth)
{
    if (depth == TREE_DEPTH_MAX)
        return fail(unpacker->error, "directories lie more than %d deep", TREE_DEPTH_MAX);
    AUTO_CLOSE int fd =
        mkdirat(parent, entry->name, entry->mode | S_IRWXU) == 0 || unpacker->target->overwrite
            ? open_directory(parent, entry->name)
            : -1;
    if (fd < 0)
        return cannot_write(unpacker, entry);
    return unpack_children(unpacker, fd, depth + 1) &&
           (futimens(fd, entry->times) == 0 || cannot_write(unpacker, entry));
}

static bool unpack_entry(struct unpacker *unpacker, uint8_t kind, int parent, size_t depth)
{
    const struct tree_target *target = unpacker->target;
    struct entry entry;
    if (!pull_entry(unpacker, &entry))
        return false;
    if (depth == 0 && target->top_name)
        text_format(entry.name, sizeof entry.name, "%s", target->top_name);
    if (target->overwrite)
        unlinkat(parent, entry.name, 0);
    return kind == TREE_FILE        ? unpack_file(unpacker, parent, &entry)
           : kind == TREE_LINK      ? unpack_link(unpacker, parent, &entry)
           : kind == TREE_DIRECTORY ? unpack_directory(unpacker, parent, &entry, depth)
                                    : malformed(unpacker);
}

static bool unpack_children(struct unpacker *unpacker, int parent, size_t depth)
{
    for (struct reader in; pull(unpacker, 1, &in);) {
        uint8_t kind = take_u8(&in);
        if (kind == TREE_LEAVE)
            return true;
        if (!unpack_entry(unpacker, kind, parent, depth))
            return false;
    }
    return false;
}

bool tree_unpack_to(int in, const struct tree_target *target, struct error *error)
{
    AUTO_FREE struct unpacker *unpacker = allocate(1, sizeof *unpacker);
    unpacker->in = in;
    unpacker->target = target;
    unpacker->error = error;
    return unpack_children(unpacker, target->directory, 0);
}
