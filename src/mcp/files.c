#include <signal.h>

#include "base/bytes.h"
#include "mcp/call.h"
#include "operations/operations.h"
#include "operations/review.h"
#include "wire/call.h"

enum {
    PIECE_MAX = MIB
};

/* Init reads it, so that the image needs no particular program. Returns the status, or 0. */
static uint16_t fetch(int tunnel, const char *path, uint64_t offset, size_t limit,
                      struct buffer *out)
{
    AUTO_BUFFER struct buffer words = {0}, record = {0};
    char start[24];
    text_format(start, sizeof start, "%ju", (uintmax_t)offset);
    const char *const each[] = {"download", "", "/workspace", path, start};
    for (size_t i = 0; i < COUNT_OF(each); i++)
        buffer_append(&words, each[i], strlen(each[i]) + 1);
    if (!call_write_record(tunnel, buffer_bytes(&words), words.length) ||
        !call_read_record(tunnel, 2, &record))
        return 0;
    struct reader in = reader_of(buffer_bytes(&record), record.length);
    uint16_t status = take_le16(&in);
    while (status == 200 && record.length > 0 && out->length <= limit) {
        if (!call_read_record(tunnel, CALL_RECORD_MAX, &record))
            return 0;
        buffer_append(out, buffer_text(&record), record.length);
    }
    return status;
}

static const char *picture_type(struct buffer *bytes)
{
    const char *start = buffer_text(bytes);
    if (text_starts_with(start, "\x89PNG\r\n"))
        return "image/png";
    return text_starts_with(start, "\xff\xd8\xff") ? "image/jpeg" : NULL;
}

/* Not in the middle of a character, so that the next piece is text too. */
static size_t end_of_piece(const struct buffer *bytes, size_t limit)
{
    size_t end = limit;
    while (end + 3 > limit && end > 1 && (buffer_bytes(bytes)[end] & 0xc0) == 0x80)
        end--;
    return end;
}

static bool present(struct call *call, struct buffer *bytes, uint64_t offset, size_t limit)
{
    char note[80];
    bool has_more = bytes->length > limit;
    if (offset == 0 && !has_more && (call->image_type = picture_type(bytes))) {
        buffer_append(&call->text, buffer_bytes(bytes), bytes->length);
        return true;
    }
    bytes->length = has_more ? end_of_piece(bytes, limit) : bytes->length;
    AUTO_JSON json_t *text = json_stringn(buffer_text(bytes), bytes->length);
    if (!text || strlen(buffer_text(bytes)) < bytes->length)
        return say_to_agent(call,
                            "That is not UTF-8 text, or a PNG or JPEG of up to 1 MiB. Look at "
                            "it with run_command, as with od, base64 or iconv.");
    say_to_agent(call, text_of(text));
    text_format(note, sizeof note, "\n[there is more from offset %ju]",
                (uintmax_t)(offset + bytes->length));
    say_to_agent(call, has_more ? note : "");
    return true;
}

bool read_file_tool(struct call *call)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    struct error error;
    const json_t *length = json_object_get(call->arguments, "length");
    double offset = json_number_value(json_object_get(call->arguments, "offset"));
    double limit = length ? MIN(json_number_value(length), PIECE_MAX) : PIECE_MAX;
    if (offset < 0 || offset > 1e18 || limit < 1)
        return say_to_agent(call, "offset and length count bytes, and length is at least 1.");
    signal(SIGPIPE, SIG_IGN);
    AUTO_CLOSE int tunnel = registry_find(&entry, argument(call, "sandbox"), &error)
                                ? operation_open_tunnel(&entry, 0, &error)
                                : -1;
    if (tunnel < 0)
        return say_to_agent(call, error.text);
    switch (fetch(tunnel, argument(call, "path"), (uint64_t)offset, (size_t)limit, &bytes)) {
    case 200:
        return present(call, &bytes, (uint64_t)offset, (size_t)limit);
    case 404:
        return say_to_agent(call, "There is no such file, or it is a link that leads nowhere.");
    case 400:
        return say_to_agent(call, "That is not a regular file; use run_command to look at it.");
    default:
        return say_to_agent(call, "The sandbox could not read it.");
    }
}

/* Through a directory of our own, so that the image needs no particular program. */
static bool open_staging(struct call *call, struct staging *staging)
{
    struct error error;
    return (home_directory(HOME_CACHE, "mcp", call->file, &error) &&
            staging_open(staging, call->file, &error) &&
            path_join(call->file, staging->path, "file", &error)) ||
           say_to_agent(call, error.text);
}

static int write_in_child(const void *context)
{
    const struct call *call = context;
    const struct copy_request request = {.sandbox = argument(call, "sandbox"),
                                         .guest_path = argument(call, "path"),
                                         .host_path = call->file,
                                         .as_contents = true};
    silence_notices();
    return operation_copy_in(&request, &(struct outcome){0});
}

bool write_file_tool(struct call *call)
{
    AUTO_STAGING struct staging staging = {0};
    const json_t *content = json_object_get(call->arguments, "content");
    struct error error;
    if (!open_staging(call, &staging))
        return false;
    if (!write_file(call->file, json_string_value(content), json_string_length(content), 0644,
                    &error))
        return say_to_agent(call, error.text);
    if (run_operation(call, write_in_child, -1) != 0)
        return false;
    say_to_agent(call, "Written.");
    return true;
}

/* What an agent has seen, the user has not reviewed. */
static int diff_in_child(const void *call)
{
    const struct review_request request = {.sandbox = argument(call, "sandbox")};
    const bool is_for_user = false;
    struct review review;
    struct error error;
    silence_notices();
    int status = operation_diff(&request, &review);
    if (status == 0 && !review_print_patch(&review, is_for_user, &error))
        status = review_fail(&review, &error);
    review_close(&review);
    return status;
}

bool get_diff_tool(struct call *call)
{
    if (run_operation(call, diff_in_child, -1) != 0)
        return false;
    if (call->text.length == 0)
        say_to_agent(call, "Nothing has changed.");
    return true;
}
