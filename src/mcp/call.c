#include "mcp/call.h"

#include <sys/wait.h>
#include <unistd.h>

enum {
    KEPT_OUTPUT = 48 * KIB /* of the start, and again of the end */
};

const char *argument(const struct call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

bool say_to_agent(struct call *call, const char *text)
{
    buffer_append(&call->text, text, strlen(text));
    return false;
}

/* An agent can use neither a gigabyte nor, mostly, the middle of a long build log. */
static void collect(int fd, struct buffer *text)
{
    AUTO_BUFFER struct buffer tail = {0};
    uint8_t block[64 * KIB];
    size_t skipped = 0;
    for (ssize_t count; (count = read(fd, block, sizeof block)) > 0;) {
        size_t first = MIN((size_t)count, KEPT_OUTPUT - MIN(text->length, KEPT_OUTPUT));
        buffer_append(text, block, first);
        buffer_append(&tail, block + first, (size_t)count - first);
        size_t surplus = tail.length - MIN(tail.length, KEPT_OUTPUT);
        buffer_consume(&tail, surplus);
        skipped += surplus;
    }
    char note[64];
    text_format(note, sizeof note, "\n[%zu bytes left out]\n", skipped);
    buffer_append(text, note, skipped ? strlen(note) : 0);
    buffer_append(text, buffer_text(&tail), tail.length);
}

int run_operation(struct call *call, int (*operation)(const void *call), int input)
{
    AUTO_CLOSE int read_end = -1, write_end = -1;
    struct child child;
    struct error error = {.text = "cannot make a pipe"};
    bool started = make_pipe(&read_end, &write_end) &&
                   child_spawn(&(struct spawn){.argv = (const char *[]){"an operation", NULL},
                                               .fds = (int[]){input, write_end, write_end},
                                               .fd_count = 3,
                                               .run = operation,
                                               .context = call},
                               &child, &error);
    if (!started) {
        say_to_agent(call, error.text);
        return EXIT_OWN_FAILURE;
    }
    close_fd(&write_end);
    collect(read_end, &call->text);
    child_wait(&child);
    return WIFEXITED(child.status) ? WEXITSTATUS(child.status) : EXIT_OWN_FAILURE;
}

json_t *text_json(struct buffer *bytes)
{
    AUTO_BUFFER struct buffer text = {0};
    const uint8_t *at = (const uint8_t *)buffer_text(bytes), *end = at + bytes->length;
    while (at < end) {
        bool is_c1_control = at[0] == 0xc2 && (at[1] & 0xe0) == 0x80;
        size_t length = *at < 0x80 ? 1 : is_c1_control ? 2 : utf8_printable(at, (size_t)(end - at));
        buffer_append(&text, length ? (const char *)at : "\xef\xbf\xbd", length ? length : 3);
        at += MAX(length, 1);
    }
    const char *whole = buffer_text(&text);
    return json_stringn(whole, text.length);
}
