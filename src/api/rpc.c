/* The data plane's Connect calls, and the code interpreter. Each becomes the words of a call. */
#include <endian.h>
#include <signal.h>
#include <strings.h>

#include "api/calls.h"
#include "api/templates.h"

#define STREAM_TYPE "application/connect+json"

enum {
    FRAME_HEAD_SIZE = 5,
    FRAME_ENDS_STREAM = 2
};

static const struct method {
    const char *service, *name;
    bool streams;
    const char *fields[4]; /* that are its words */
} methods[] = {
    {"filesystem.Filesystem", "Stat", false, {"path"}},
    {"filesystem.Filesystem", "MakeDir", false, {"path"}},
    {"filesystem.Filesystem", "Move", false, {"source", "destination"}},
    {"filesystem.Filesystem", "ListDir", false, {"path", "depth"}},
    {"filesystem.Filesystem", "Remove", false, {"path"}},
    {"filesystem.Filesystem", "WatchDir", true, {"path", "recursive", "includeEntry"}},
    {"filesystem.Filesystem", "CreateWatcher", false, {"path", "recursive", "includeEntry"}},
    {"filesystem.Filesystem", "GetWatcherEvents", false, {"watcherId"}},
    {"filesystem.Filesystem", "RemoveWatcher", false, {"watcherId"}},
    {"process.Process", "Start", true, {"process.cwd", "tag"}},
    {"process.Process", "Connect", true, {"process.pid"}},
    {"process.Process", "List", false, {0}},
    {"process.Process", "SendInput", false, {"process.pid"}},
    {"process.Process", "StreamInput", true, {"start.process.pid"}},
    {"process.Process", "CloseStdin", false, {"process.pid"}},
    {"process.Process", "SendSignal", false, {"process.pid"}},
    {"process.Process", "Update", false, {"process.pid", "pty.size.cols", "pty.size.rows"}},
};

static const struct method *find_method(const char *path)
{
    for (const struct method *each = methods; each < methods + COUNT_OF(methods); each++) {
        char own[64];
        text_format(own, sizeof own, "/%s/%s", each->service, each->name);
        if (text_equal(path, own))
            return each;
    }
    return NULL;
}

static void add_word(struct strings *words, const json_t *value)
{
    if (json_is_integer(value) || json_is_true(value))
        strings_add_format(words, "%jd",
                           json_is_true(value) ? 1 : (intmax_t)json_integer_value(value));
    else
        strings_add(words, text_of(value));
}

/* In the order of init/call/keeper.c. */
static void add_command(const struct connection *connection, const json_t *message,
                        struct strings *words)
{
    const char *name;
    const json_t *value;
    size_t index;
    bool has_terminal = json_is_object(value_at(message, "pty"));
    strings_add(words, request_header(connection, "connect-timeout-ms"));
    strings_add(words, json_is_false(value_at(message, "stdin")) ? "0" : "1");
    strings_add_format(words, "%ld",
                       has_terminal ? MAX(number_at(message, "pty.size.cols"), 1) : 0);
    add_word(words, value_at(message, "pty.size.rows"));
    strings_add_format(words, "%zu", json_object_size(value_at(message, "process.envs")));
    json_object_foreach (value_at(message, "process.envs"), name, value)
        strings_add_format(words, "%s=%s", name, text_of(value));
    add_word(words, value_at(message, "process.cmd"));
    json_array_foreach (value_at(message, "process.args"), index, value)
        add_word(words, value);
}

static bool read_exactly(struct connection *connection, void *bytes, size_t length)
{
    for (ssize_t count; length > 0; bytes = (uint8_t *)bytes + count, length -= (size_t)count)
        if ((count = request_read_some(connection, bytes, length)) <= 0)
            return false;
    return true;
}

/* NULL at the end, and for one that is malformed or too long. */
static json_t *read_frame(struct connection *connection)
{
    AUTO_BUFFER struct buffer text = {0};
    uint8_t head[FRAME_HEAD_SIZE];
    uint32_t length;
    if (!read_exactly(connection, head, sizeof head) || head[0] != 0)
        return NULL;
    memcpy(&length, head + 1, sizeof length);
    length = be32toh(length);
    return length <= JSON_BODY_MAX &&
                   read_exactly(connection, buffer_reserve(&text, length), length)
               ? json_loadb((const char *)buffer_bytes(&text), length, 0, NULL)
               : NULL;
}

static bool decode_input(const json_t *input, struct buffer *bytes)
{
    return base64_to_bytes(text_at(input, value_at(input, "pty") ? "pty" : "stdin"), bytes);
}

static void append_frame(struct buffer *out, uint8_t flag, const char *json)
{
    uint32_t length = htobe32((uint32_t)strlen(json));
    buffer_append(out, &flag, 1);
    buffer_append(out, &length, sizeof length);
    buffer_append(out, json, strlen(json));
}

/* The guest takes it as one SendInput, whose body comes bit by bit. */
static void stream_input(struct request *request, int tunnel)
{
    AUTO_BUFFER struct buffer frames = {0};
    struct connection *connection = request->connection;
    bool is_well = true;
    for (json_t *message; is_well && (message = read_frame(connection)); json_decref(message)) {
        AUTO_BUFFER struct buffer bytes = {0};
        is_well = decode_input(value_at(message, "data.input"), &bytes);
        for (size_t at = 0; is_well && at < bytes.length; at += CALL_RECORD_MAX)
            is_well = call_write_record(tunnel, buffer_bytes(&bytes) + at,
                                        MIN(bytes.length - at, CALL_RECORD_MAX));
    }
    is_well = is_well && connection->body_has_ended;
    (void)!call_write_record(tunnel, "", 0);
    uint16_t status = call_await_status(request, tunnel);
    if (is_well && status == 200)
        append_frame(&frames, 0, "{}");
    append_frame(
        &frames, 2,
        is_well && status == 200 ? "{}"
        : status == 404
            ? "{\"error\":{\"code\":\"not_found\",\"message\":\"there is no such process\"}}"
            : "{\"error\":{\"code\":\"failed_precondition\",\"message\":\"not all of the "
              "input reached the command\"}}");
    if (reply_begin(connection, 200, STREAM_TYPE) &&
        reply_piece(connection, buffer_bytes(&frames), frames.length))
        reply_piece(connection, NULL, 0);
}

/* As in "Basic " and the base64 of "NAME:". */
static const char *find_user(const struct connection *connection, struct buffer *user)
{
    const char *header = request_header(connection, "authorization");
    if (strncasecmp(header, "Basic ", strlen("Basic ")) != 0 ||
        !base64_to_bytes(header + strlen("Basic "), user))
        return "";
    char *name = buffer_text(user);
    name[strcspn(name, ":")] = '\0';
    return name;
}

static json_t *read_message(struct connection *connection, const struct method *method)
{
    char rest;
    const char *type = request_header(connection, "content-type");
    if (!strstr(type, "json") || *request_header(connection, "content-encoding")) {
        reply_error(connection, 415, "only JSON is spoken here, and without compression");
        return NULL;
    }
    if (!method->streams)
        return request_read_json(connection);
    json_t *message = read_frame(connection);
    if (!message)
        reply_error(connection, 400, "the request is not a Connect frame of up to 16 MiB");
    else if (!text_equal(method->name, "StreamInput"))
        request_read_some(connection, &rest, 1);
    return message;
}

void serve_rpc(struct request *request)
{
    struct connection *connection = request->connection;
    const struct method *method = find_method(buffer_text(&connection->path));
    AUTO_STRINGS struct strings words = {0};
    AUTO_BUFFER struct buffer user = {0}, input = {0};
    if (!method || !text_equal(connection->head.message.method, "POST")) {
        reply_error(connection, 501,
                    "that call is not served by Bulkhead; its manual lists what is");
        return;
    }
    AUTO_JSON json_t *message = read_message(connection, method);
    if (!message)
        return;
    bool streams_input = text_equal(method->name, "StreamInput");
    bool sends_input = text_equal(method->name, "SendInput");
    call_begin_words(request, streams_input ? "SendInput" : method->name,
                     find_user(connection, &user), &words);
    for (const char *const *field = method->fields; *field; field++)
        add_word(&words, value_at(message, *field));
    if (text_equal(method->name, "Start"))
        add_command(connection, message, &words);
    if (text_equal(method->name, "SendSignal"))
        strings_add_format(&words, "%d",
                           text_equal(text_at(message, "signal"), "SIGNAL_SIGTERM") ? SIGTERM
                                                                                    : SIGKILL);
    if (sends_input && !decode_input(value_at(message, "input"), &input)) {
        reply_error(connection, 400, "the input is not base64");
        return;
    }
    AUTO_CLOSE int tunnel = call_open(request, &words);
    if (tunnel >= 0 && sends_input)
        call_send_body(tunnel, buffer_bytes(&input), input.length);
    if (tunnel >= 0 && streams_input)
        stream_input(request, tunnel);
    else
        call_relay(request, take_fd(&tunnel), method->streams ? STREAM_TYPE : "application/json");
}

/* The request goes as it is to a program that runs in the guest. */
void serve_interpreter(struct request *request)
{
    struct connection *connection = request->connection;
    AUTO_STRINGS struct strings words = {0};
    AUTO_BUFFER struct buffer body = {0};
    if (!request_read_all(connection, &body))
        return;
    call_begin_words(request, "program", "", &words);
    strings_add(&words, "python3");
    strings_add(&words, "-c");
    strings_add(&words, guest_program("interpreter"));
    strings_add(&words, connection->head.message.method);
    strings_add(&words, buffer_text(&connection->path));
    int tunnel = call_open(request, &words);
    if (tunnel >= 0)
        call_send_body(tunnel, buffer_bytes(&body), body.length);
    call_relay(request, tunnel, "application/json");
}

/* A Connect client shows a message only if it comes in that protocol's own form. */
void reply_with_loss(struct connection *connection, const struct error *error)
{
    AUTO_JSON json_t *loss =
        json_pack("{ss so}", "code", "data_loss", "message", json_text(error->text));
    AUTO_JSON json_t *ending = json_pack("{sO}", "error", loss);
    AUTO_BUFFER struct buffer text = {0};
    uint8_t head[FRAME_HEAD_SIZE] = {FRAME_ENDS_STREAM};
    if (!find_method(buffer_text(&connection->path))) {
        reply_failure(connection, error);
    } else if (!text_starts_with(request_header(connection, "content-type"), STREAM_TYPE)) {
        reply_json(connection, 410, json_incref(loss), NULL);
    } else if (reply_begin(connection, 200, STREAM_TYPE)) {
        json_serialise(ending, false, &text);
        memcpy(head + 1, &(uint32_t){htobe32((uint32_t)text.length)}, sizeof head - 1);
        reply_piece(connection, head, sizeof head);
        reply_piece(connection, buffer_bytes(&text), text.length);
        reply_piece(connection, NULL, 0);
    }
}
