#include "audit/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/units.h"

enum {
    DEPTH_MAX = 16
};

static bool convert(struct buffer *text, const char *encoding, struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fail_errno(error, "cannot convert from %s; save it as UTF-8", encoding);
    struct buffer converted = {0};
    size_t left = text->length, capacity = 3 * left + 1, room = capacity;
    char *in = (char *)buffer_bytes(text), *out = (char *)buffer_reserve(&converted, room);
    bool whole = iconv(converter, &in, &left, &out, &room) != (size_t)-1;
    iconv_close(converter);
    converted.length = capacity - room;
    buffer_free(text);
    *text = converted;
    return whole || fail(error, "it is neither UTF-8 nor %s; save it as UTF-8", encoding);
}

bool text_decode(struct buffer *text, struct error *error)
{
    const char *start = buffer_text(text);
    if (text_starts_with(start, "\xff\xfe") || text_starts_with(start, "\xfe\xff"))
        return convert(text, "UTF-16", error);
    if (text_starts_with(start, "\xef\xbb\xbf"))
        buffer_consume(text, 3);
    return true;
}

bool text_decode_legacy(struct buffer *text, struct error *error)
{
    AUTO_JSON json_t *as_utf8 = json_string(buffer_text(text));
    return as_utf8 || convert(text, "WINDOWS-1252", error);
}

bool text_file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0 && read_to_end(fd, limit, out))
        return text_decode(out, error) || fail(error, "%s: %s", path, error->text);
    if (errno == EFBIG)
        return fail(error, "%s is larger than the limit of %s; split it", path,
                    format_size(limit).text);
    return fail_errno(error, "cannot read %s", path);
}

json_t *json_from_text(const struct buffer *text, struct error *error)
{
    json_error_t problem;
    const char *bytes = text->length ? (const char *)buffer_bytes(text) : "";
    json_t *value = json_loadb(bytes, text->length, 0, &problem);
    if (!value)
        error_set(error, "not valid JSON at line %d: %s", problem.line, problem.text);
    return value;
}

bool is_json_name(const char *name)
{
    const char *extension = strrchr(name, '.');
    return extension && strcasecmp(extension, ".json") == 0 && path_last(name)[0] != '.';
}

static bool walk(const char *directory, int depth, file_visitor *visit, void *context,
                 struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    if (depth > DEPTH_MAX)
        return fail(error, "%s is more than %d directories deep; name one nearer to the files",
                    directory, DEPTH_MAX);
    if (!list_directory(AT_FDCWD, directory, &names))
        return fail_errno(error, "cannot read %s", directory);
    for (size_t i = 0; i < names.count; i++) {
        char path[PATH_MAX];
        struct stat status;
        if (!path_join(path, directory, names.items[i], error))
            return false;
        if (names.items[i][0] == '.' || lstat(path, &status) < 0)
            continue;
        if (S_ISDIR(status.st_mode) && !walk(path, depth + 1, visit, context, error))
            return false;
        if (is_json_name(path) && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            !visit(context, path, false, error))
            return false;
    }
    return true;
}

bool each_json_file(const char *path, file_visitor *visit, void *context, struct error *error)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode)
               ? walk(path, 0, visit, context, error)
               : visit(context, path, true, error);
}
