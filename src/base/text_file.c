#include "base/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>

#include "base/files.h"
#include "base/json.h"
#include "base/units.h"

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
