#include "recovery/evidence/bundle.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"

enum {
    COPY_BLOCK_SIZE = 256 * KIB,
    /* A guest chooses where its holes are. Small ones are stored as zeros, to bound the map. */
    EXTENTS_MAX = 64 * 1024
};

struct extent {
    uint64_t offset, length;
};

void bundle_open(struct bundle *bundle, int fd, const char *label)
{
    *bundle = (struct bundle){
        .fd = fd, .label = label, .time = (uint64_t)time(NULL), .files = json_array()};
}

void bundle_close(struct bundle *bundle)
{
    json_decref(bundle->files);
}

json_t *bundle_entry(const struct tar_member *member, const struct digest *digest)
{
    /* Hashing the holes of an empty disk would take longer than all the rest. */
    return json_pack("{so sI ss}", "name", json_text(member->name), "size",
                     (json_int_t)member->size, member->is_sparse ? "sparse_sha256" : "sha256",
                     digest->hex);
}

static bool emit(struct bundle *bundle, const void *bytes, size_t length, struct error *error)
{
    bundle->size += length;
    return write_all(bundle->fd, bytes, length) ||
           fail_errno(error, "cannot write %s", bundle->label);
}

static bool emit_contents(struct bundle *bundle, const void *bytes, size_t length,
                          struct error *error)
{
    digester_add(&bundle->digester, bytes, length);
    return emit(bundle, bytes, length, error);
}

static bool begin_member(struct bundle *bundle, const char *name, struct tar_member *member,
                         struct error *error)
{
    AUTO_BUFFER struct buffer headers = {0};
    member->time = bundle->time;
    INVARIANT(text_format(member->name, sizeof member->name, BUNDLE_DIRECTORY "%s", name));
    if (json_array_size(bundle->files) == BUNDLE_FILES_MAX)
        return fail(error, "a bundle holds %d files; leave out old sandboxes with --since",
                    BUNDLE_FILES_MAX);
    tar_put_headers(member, &headers);
    return emit(bundle, buffer_bytes(&headers), headers.length, error);
}

static bool end_member(struct bundle *bundle, const struct tar_member *member, struct error *error)
{
    static const uint8_t zeros[TAR_BLOCK_SIZE];
    struct digest digest = digester_finish(&bundle->digester);
    json_array_append_new(bundle->files, bundle_entry(member, &digest));
    return emit(bundle, zeros, tar_padding(member->stored_size), error);
}

bool bundle_add_bytes(struct bundle *bundle, const char *name, const void *bytes, size_t length,
                      struct error *error)
{
    struct tar_member member = {.size = length, .stored_size = length};
    return begin_member(bundle, name, &member, error) &&
           emit_contents(bundle, bytes, length, error) && end_member(bundle, &member, error);
}

bool bundle_add_json(struct bundle *bundle, const char *name, const json_t *value,
                     struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(value, true, &text);
    return bundle_add_bytes(bundle, name, buffer_bytes(&text), text.length, error);
}

/* Returns how many. Where the file system cannot tell, all of it is data. */
static size_t find_extents(int fd, uint64_t size, struct extent *extents)
{
    uint64_t least_hole = size / EXTENTS_MAX + 1;
    size_t count = 0;
    for (uint64_t at = 0; at < size;) {
        off_t data = lseek(fd, (off_t)at, SEEK_DATA);
        if ((data < 0 && errno == ENXIO) || (data >= 0 && (uint64_t)data >= size))
            break;
        uint64_t start = data < 0 ? at : (uint64_t)data;
        off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
        if (count == 0 || start - at >= least_hole)
            extents[count++].offset = start;
        at = hole > data ? MIN((uint64_t)hole, size) : size;
        extents[count - 1].length = at - extents[count - 1].offset;
    }
    /* An empty extent at the end gives the file its length. */
    extents[count++] = (struct extent){size, 0};
    return count;
}

static void put_number_line(struct buffer *map, uint64_t number)
{
    char line[24];
    text_format(line, sizeof line, "%ju\n", (uintmax_t)number);
    buffer_append(map, line, strlen(line));
}

static void put_map(const struct extent *extents, size_t count, struct buffer *map)
{
    static const uint8_t zeros[TAR_BLOCK_SIZE];
    put_number_line(map, count);
    for (size_t i = 0; i < count; i++) {
        put_number_line(map, extents[i].offset);
        put_number_line(map, extents[i].length);
    }
    buffer_append(map, zeros, tar_padding(map->length));
}

static bool copy_extent(struct bundle *bundle, const char *name, int fd, struct extent extent,
                        struct error *error)
{
    static uint8_t block[COPY_BLOCK_SIZE];
    for (uint64_t done = 0; done < extent.length;) {
        ssize_t count = pread(fd, block, MIN(sizeof block, extent.length - done),
                              (off_t)(extent.offset + done));
        if (count <= 0)
            return count < 0 ? fail_errno(error, "cannot read %s", name)
                             : fail(error, "%s shrank while it was read; export again", name);
        if (!emit_contents(bundle, block, (size_t)count, error))
            return false;
        done += (uint64_t)count;
    }
    return true;
}

bool bundle_add_file(struct bundle *bundle, const char *name, int fd, uint64_t size, bool is_sparse,
                     struct error *error)
{
    AUTO_FREE struct extent *extents = allocate(is_sparse ? EXTENTS_MAX + 2 : 1, sizeof *extents);
    AUTO_BUFFER struct buffer map = {0};
    extents[0].length = size;
    size_t count = is_sparse ? find_extents(fd, size, extents) : 1;
    if (is_sparse)
        put_map(extents, count, &map);
    struct tar_member member = {.size = size, .stored_size = map.length, .is_sparse = is_sparse};
    for (size_t i = 0; i < count; i++)
        member.stored_size += extents[i].length;
    bool written = begin_member(bundle, name, &member, error) &&
                   emit_contents(bundle, buffer_bytes(&map), map.length, error);
    for (size_t i = 0; written && i < count; i++)
        written = copy_extent(bundle, name, fd, extents[i], error);
    return written && end_member(bundle, &member, error);
}

bool bundle_finish(struct bundle *bundle, json_t *facts, struct digest *head, struct error *error)
{
    static const uint8_t end[TAR_END_SIZE];
    char line[sizeof head->hex + 1];
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *manifest =
        json_pack("{si sI}", "schema", BUNDLE_FORMAT, "member_time", (json_int_t)bundle->time);
    json_object_update(manifest, facts);
    json_object_set(manifest, "files", bundle->files);
    json_serialise(manifest, true, &text);
    *head = digest_of(buffer_bytes(&text), text.length);
    text_format(line, sizeof line, "%s\n", head->hex);
    json_array_clear(bundle->files);
    return bundle_add_bytes(bundle, BUNDLE_MANIFEST, buffer_bytes(&text), text.length, error) &&
           bundle_add_bytes(bundle, BUNDLE_HEAD, line, strlen(line), error) &&
           emit(bundle, end, sizeof end, error);
}
