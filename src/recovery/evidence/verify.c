#include "recovery/evidence/verify.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "events/reader.h"
#include "recovery/evidence/bundle.h"

#define MANIFEST_MAX (256 * MIB)

enum {
    READ_BLOCK_SIZE = 256 * KIB,
    EXTENSION_MAX = 16 * KIB,
    PROBLEMS_MAX = 100
};

struct check {
    int fd;
    uint64_t size, at;
    bool unreadable;
    json_t *found; /* by name: what the manifest should say of it */
    json_t *order, *problems;
    size_t odd_headers;
    char first_odd[TAR_NAME_SIZE];
    uint64_t time, records;
    struct buffer manifest, head;
};

static PRINTF_LIKE(2) bool problem(struct check *check, const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (json_array_size(check->problems) <= PROBLEMS_MAX)
        json_array_append_new(
            check->problems,
            json_text(json_array_size(check->problems) < PROBLEMS_MAX ? text : "and more"));
    return false;
}

/* Appends the next `length` bytes. */
static bool read_on(struct check *check, size_t length, struct buffer *out)
{
    if (length > check->size - check->at)
        return problem(check, "it is cut short at byte %ju", (uintmax_t)check->size);
    check->unreadable |=
        read_fully(check->fd, buffer_reserve(out, length), length) != (ssize_t)length;
    out->length += length;
    check->at += length;
    return !check->unreadable;
}

static bool is_zeros(const struct buffer *bytes)
{
    for (size_t i = 0; i < bytes->length; i++)
        if (buffer_bytes(bytes)[i])
            return false;
    return true;
}

static bool holds(const struct buffer *buffer, const void *bytes, size_t length)
{
    return buffer->length == length && memcmp(buffer_bytes(buffer), bytes, length) == 0;
}

/* `raw` holds the first block, and gets the rest. */
static bool read_headers(struct check *check, struct buffer *raw, struct tar_member *member)
{
    bool is_extension;
    uint64_t at = check->at - TAR_BLOCK_SIZE;
    bool readable = tar_read_header(buffer_bytes(raw), member, &is_extension);
    if (readable && is_extension && member->size <= EXTENSION_MAX) {
        if (!read_on(check, member->size + tar_padding(member->size) + TAR_BLOCK_SIZE, raw))
            return false;
        readable = tar_read_header(buffer_bytes(raw) + raw->length - TAR_BLOCK_SIZE, member,
                                   &is_extension);
        tar_read_extension(buffer_text(raw) + TAR_BLOCK_SIZE, member);
    }
    return (readable && !is_extension) ||
           problem(check,
                   at ? "the header at byte %ju is damaged"
                      : "byte %ju does not begin a tar; a compressed one must be unpacked first",
                   (uintmax_t)at);
}

static void check_wrapping(struct check *check, const struct buffer *raw, struct tar_member member,
                           const struct buffer *padding)
{
    AUTO_BUFFER struct buffer expected = {0};
    if (!json_array_size(check->order))
        check->time = member.time;
    member.time = check->time;
    tar_put_headers(&member, &expected);
    if ((!holds(raw, buffer_bytes(&expected), expected.length) || !is_zeros(padding)) &&
        !check->odd_headers++)
        SET_TEXT(check->first_odd, member.name);
}

static bool hash_contents(struct check *check, const struct tar_member *member,
                          struct digest *digest)
{
    struct buffer *kept = text_equal(member->name, BUNDLE_DIRECTORY BUNDLE_MANIFEST)
                              ? &check->manifest
                          : text_equal(member->name, BUNDLE_DIRECTORY BUNDLE_HEAD) ? &check->head
                                                                                   : NULL;
    struct digester digester = {0};
    AUTO_BUFFER struct buffer block = {0};
    uint64_t left = member->stored_size;
    if (kept && kept->length + left > MANIFEST_MAX)
        return problem(check,
                       "%s is larger than %zu MiB; export fewer sandboxes at once, with --since",
                       member->name, MANIFEST_MAX / MIB);
    for (; left && read_on(check, MIN(left, READ_BLOCK_SIZE), &block);
         buffer_consume(&block, block.length)) {
        digester_add(&digester, buffer_bytes(&block), block.length);
        if (kept)
            buffer_append(kept, buffer_bytes(&block), block.length);
        left -= block.length;
    }
    *digest = digester_finish(&digester);
    return left == 0;
}

/* This also finds what was done to a log before it was exported. */
static void check_chain(struct check *check, const struct tar_member *member, uint64_t offset)
{
    AUTO_EVENT_READER struct event_reader reader;
    event_reader_open(&reader, check->fd, offset, member->stored_size);
    for (json_t *event; (event = event_reader_next(&reader));)
        json_decref(event);
    check->records += reader.lines;
    if (reader.broken_line || reader.failed)
        problem(check, "%s: a record was changed, removed or added at or before line %ju",
                member->name,
                (uintmax_t)(reader.broken_line ? reader.broken_line : reader.lines + 1));
}

static bool read_member(struct check *check, struct buffer *raw)
{
    struct tar_member member;
    struct digest digest;
    AUTO_BUFFER struct buffer padding = {0};
    if (!read_headers(check, raw, &member))
        return false;
    uint64_t offset = check->at;
    if (!hash_contents(check, &member, &digest) ||
        !read_on(check, tar_padding(member.stored_size), &padding))
        return false;
    check_wrapping(check, raw, member, &padding);
    if (text_ends_with(member.name, "/" BUNDLE_EVENTS))
        check_chain(check, &member, offset);
    if (json_object_get(check->found, member.name))
        problem(check, "%s was added a second time", member.name);
    json_object_set_new_nocheck(check->found, member.name, bundle_entry(&member, &digest));
    json_array_append_new(check->order, json_text(member.name));
    return json_array_size(check->order) <= BUNDLE_FILES_MAX + 2 ||
           problem(check, "it has more files than a bundle can");
}

/* False if it could not be followed to its end. */
static bool read_members(struct check *check)
{
    for (;;) {
        AUTO_BUFFER struct buffer raw = {0};
        if (!read_on(check, TAR_BLOCK_SIZE, &raw))
            return false;
        if (!is_zeros(&raw) && !read_member(check, &raw))
            return false;
        if (!is_zeros(&raw))
            continue;
        if (read_on(check, TAR_END_SIZE - TAR_BLOCK_SIZE, &raw) &&
            (!is_zeros(&raw) || check->at != check->size))
            problem(check, "something was added after its end");
        return true;
    }
}

static void compare_files(struct check *check, const json_t *listed)
{
    AUTO_JSON json_t *expected_order = json_array();
    const json_t *entry;
    const char *name;
    size_t index, before = json_array_size(check->problems);
    json_array_foreach (listed, index, entry) {
        name = text_at(entry, "name");
        if (!json_object_get(check->found, name))
            problem(check, "%s is missing", name);
        else if (!json_equal(entry, json_object_get(check->found, name)))
            problem(check, "%s was changed", name);
        json_object_del(check->found, name);
        json_array_append(expected_order, value_at(entry, "name"));
    }
    json_object_del(check->found, BUNDLE_DIRECTORY BUNDLE_MANIFEST);
    json_object_del(check->found, BUNDLE_DIRECTORY BUNDLE_HEAD);
    json_object_foreach (check->found, name, entry)
        problem(check, "%s was added", name);
    json_array_append_new(expected_order, json_string(BUNDLE_DIRECTORY BUNDLE_MANIFEST));
    json_array_append_new(expected_order, json_string(BUNDLE_DIRECTORY BUNDLE_HEAD));
    if (json_array_size(check->problems) == before && !json_equal(expected_order, check->order))
        problem(check, "its files are not in the order in which they were written");
}

static void check_manifest(struct check *check, const char *wanted_head, json_t *result)
{
    char line[sizeof(struct digest) + 1];
    if (!check->manifest.length) {
        problem(check, "it has no manifest, so it is not a bundle from `bulkhead evidence export`");
        return;
    }
    struct digest head = digest_of(buffer_bytes(&check->manifest), check->manifest.length);
    AUTO_JSON json_t *manifest = json_loadb((const char *)buffer_bytes(&check->manifest),
                                            check->manifest.length, JSON_REJECT_DUPLICATES, NULL);
    put_text(result, "head", head.hex);
    text_format(line, sizeof line, "%s\n", head.hex);
    if (wanted_head && strcasecmp(wanted_head, head.hex) != 0)
        problem(check, "its head is %s, not the one that was given", head.hex);
    if (!holds(&check->head, line, strlen(line)))
        problem(check, "the manifest does not match " BUNDLE_HEAD "; one of them was changed");
    if (number_at(manifest, "schema") != BUNDLE_FORMAT) {
        problem(check, "the manifest is damaged, or from a newer Bulkhead");
        return;
    }
    compare_files(check, value_at(manifest, "files"));
    if (check->odd_headers)
        problem(check, "the tar header or padding of %s%s was changed", check->first_odd,
                check->odd_headers > 1 ? ", and of others," : "");
    else if ((uint64_t)number_at(manifest, "member_time") != check->time)
        problem(check, "the times of its files were changed");
    put_text(result, "host", text_at(manifest, "host"));
    put_text(result, "time", text_at(manifest, "time"));
    json_object_set(result, "gaps", value_at(manifest, "gaps"));
}

json_t *evidence_verify(const char *path, const char *head, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_set_errno(error, "cannot read %s", path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode)) {
        error_set(error, "%s is not a file; give the tar that `evidence export` wrote", path);
        return NULL;
    }
    AUTO_JSON json_t *found = json_object(), *order = json_array(), *problems = json_array();
    AUTO_JSON json_t *result = json_pack("{si sn}", "schema", JSON_SCHEMA, "head");
    struct check check = {.fd = fd,
                          .size = (uint64_t)status.st_size,
                          .found = found,
                          .order = order,
                          .problems = problems};
    if (read_members(&check))
        check_manifest(&check, head, result);
    buffer_free(&check.manifest);
    buffer_free(&check.head);
    json_object_update_new(result, json_pack("{sb sI sI sO}", "intact", !json_array_size(problems),
                                             "files", (json_int_t)json_array_size(order), "records",
                                             (json_int_t)check.records, "problems", problems));
    if (check.unreadable)
        error_set_errno(error, "cannot read %s", path);
    return check.unreadable ? NULL : json_incref(result);
}
