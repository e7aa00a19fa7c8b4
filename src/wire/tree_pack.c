#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/files.h"
#include "wire/tree.h"

struct packer {
    int out;
    struct buffer pending;
    const struct tree_hooks *hooks;
    const struct tree_entry *current;
    struct error *error;
};

static bool flush(struct packer *packer)
{
    if (!write_all(packer->out, buffer_bytes(&packer->pending), packer->pending.length))
        return fail_errno(packer->error, "cannot send the files");
    buffer_consume(&packer->pending, packer->pending.length);
    return true;
}

static struct writer extend(struct packer *packer, size_t size)
{
    uint8_t *space = buffer_reserve(&packer->pending, size);
    packer->pending.length += size;
    return writer_of(space, size);
}

static void put_entry(struct packer *packer, enum tree_kind kind, const struct tree_entry *entry)
{
    size_t length = strlen(entry->name);
    struct writer out = extend(packer, 1 + TREE_ENTRY_SIZE + length);
    put_u8(&out, kind);
    put_le16(&out, entry->status.st_mode & 0777);
    put_le64(&out, (uint64_t)entry->status.st_mtim.tv_sec);
    put_le32(&out, (uint64_t)entry->status.st_mtim.tv_nsec);
    put_u8(&out, length);
    put_bytes(&out, entry->name, length);
    packer->current = entry;
    if (kind == TREE_DIRECTORY && packer->hooks->sent)
        packer->hooks->sent(packer->hooks->context, entry, NULL, 0);
}

static bool put_chunk(struct packer *packer, const void *bytes, size_t length)
{
    struct writer out = extend(packer, 4 + length);
    put_le32(&out, length);
    put_bytes(&out, bytes, length);
    if (packer->hooks->sent)
        packer->hooks->sent(packer->hooks->context, packer->current, bytes, length);
    return packer->pending.length < TREE_CHUNK_MAX || flush(packer);
}

static bool put_contents(struct packer *packer, const uint8_t *bytes, size_t length)
{
    for (size_t done = 0; done < length; done += TREE_CHUNK_MAX)
        if (!put_chunk(packer, bytes + done, MIN(length - done, TREE_CHUNK_MAX)))
            return false;
    return put_chunk(packer, NULL, 0);
}

/* What was deleted while we were on our way to it is simply not there. */
static bool cannot_read(struct packer *packer, const struct tree_entry *entry)
{
    return errno == ENOENT || fail_errno(packer->error, "cannot read %s", entry->path);
}

static bool pack_file(struct packer *packer, const struct tree_entry *entry)
{
    static uint8_t chunk[TREE_CHUNK_MAX];
    AUTO_CLOSE int fd =
        openat(entry->parent, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return cannot_read(packer, entry);
    put_entry(packer, TREE_FILE, entry);
    for (;;) {
        ssize_t count = read(fd, chunk, sizeof chunk);
        if (count < 0)
            return fail_errno(packer->error, "cannot read %s", entry->path);
        if (!put_chunk(packer, chunk, (size_t)count))
            return false;
        if (count == 0)
            return true;
    }
}

static bool pack_link(struct packer *packer, const struct tree_entry *entry)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(entry->parent, entry->name, target, sizeof target - 1);
    if (length < 0)
        return cannot_read(packer, entry);
    put_entry(packer, TREE_LINK, entry);
    return put_contents(packer, (const uint8_t *)target, (size_t)length);
}

static bool pack_children(struct packer *packer, int directory, const char *path, size_t depth);

static bool pack_graft(struct packer *packer, struct tree_entry *entry, struct buffer *paths,
                       size_t depth);

static bool pack_entry(struct packer *packer, struct tree_entry *entry, size_t depth)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (fstatat(entry->parent, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_read(packer, entry);
    enum tree_choice choice =
        packer->hooks->choose
            ? packer->hooks->choose(packer->hooks->context, entry, &contents, packer->error)
            : TREE_KEEP;
    if (choice == TREE_SKIP || choice == TREE_FAIL)
        return choice == TREE_SKIP;
    if (choice == TREE_GRAFT)
        return pack_graft(packer, entry, &contents, depth);
    if (choice == TREE_REPLACE) {
        put_entry(packer, TREE_FILE, entry);
        return put_contents(packer, buffer_bytes(&contents), contents.length);
    }
    if (S_ISREG(entry->status.st_mode))
        return pack_file(packer, entry);
    if (S_ISLNK(entry->status.st_mode))
        return pack_link(packer, entry);
    if (!S_ISDIR(entry->status.st_mode))
        return true;
    if (depth >= TREE_DEPTH_MAX)
        return fail(packer->error, "directories lie more than %d deep at %s", TREE_DEPTH_MAX,
                    entry->path);
    AUTO_CLOSE int directory = open_directory(entry->parent, entry->name);
    if (directory < 0)
        return cannot_read(packer, entry);
    put_entry(packer, TREE_DIRECTORY, entry);
    return pack_children(packer, directory, entry->path, depth + 1);
}

static bool pack_child(struct packer *packer, int parent, const char *parent_path, const char *name,
                       size_t depth)
{
    size_t size = strlen(parent_path) + strlen(name) + 2;
    AUTO_FREE char *path = allocate(size, 1);
    text_format(path, size, "%s%s%s", parent_path, *parent_path ? "/" : "", name);
    struct tree_entry entry = {.parent = parent, .name = name, .path = path};
    bool packed = pack_entry(packer, &entry, depth);
    packer->current = NULL;
    return packed;
}

static bool pack_graft(struct packer *packer, struct tree_entry *entry, struct buffer *paths,
                       size_t depth)
{
    const char *first = buffer_text(paths);
    entry->status.st_mode = S_IFDIR | 0755;
    put_entry(packer, TREE_DIRECTORY, entry);
    for (const char *path = first; path < first + paths->length; path += strlen(path) + 1) {
        AUTO_FREE char *above = copy_string(path);
        path_to_parent(above);
        AUTO_CLOSE int parent = open_directory(AT_FDCWD, above);
        if (parent < 0 && errno == ENOENT)
            continue;
        if (!pack_child(packer, parent, entry->path, path_last(path), depth + 1))
            return false;
    }
    buffer_append(&packer->pending, &(uint8_t){TREE_LEAVE}, 1);
    return true;
}

static bool pack_notes(struct packer *packer)
{
    AUTO_BUFFER struct buffer notes = {0};
    const struct tree_entry entry = {
        .name = TREE_NOTES, .path = TREE_NOTES, .status.st_mode = 0600};
    packer->hooks->write_notes(packer->hooks->context, &notes);
    put_entry(packer, TREE_FILE, &entry);
    bool packed = put_contents(packer, buffer_bytes(&notes), notes.length);
    packer->current = NULL;
    return packed;
}

static bool pack_children(struct packer *packer, int directory, const char *path, size_t depth)
{
    AUTO_STRINGS struct strings names = {0};
    const struct tree_hooks *hooks = packer->hooks;
    if (!(hooks->list ? hooks->list(hooks->context, directory, path, &names)
                      : list_directory(directory, ".", &names)))
        return fail_errno(packer->error, "cannot list %s", *path ? path : "the directory");
    for (size_t i = 0; i < names.count; i++)
        if (!pack_child(packer, directory, path, names.items[i], depth))
            return false;
    if (depth == 0 && hooks->write_notes && !pack_notes(packer))
        return false;
    buffer_append(&packer->pending, &(uint8_t){TREE_LEAVE}, 1);
    return true;
}

bool tree_pack(int directory, int out, const struct tree_hooks *hooks, struct error *error)
{
    struct packer packer = {.out = out, .hooks = hooks, .error = error};
    bool packed = pack_children(&packer, directory, "", 0) && flush(&packer);
    buffer_free(&packer.pending);
    return packed;
}
