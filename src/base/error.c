#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

static _Atomic int message_fd = STDERR_FILENO;
static bool notices_silenced;
static struct {
    bool is_on;
    size_t length, lost;
    char lines[32 * KIB];
} held;

const char *error_code_name(enum error_code code)
{
    static const char *const names[] = {
        [ERROR_FAILED] = "failed",
        [ERROR_INVALID] = "invalid",
        [ERROR_NOT_FOUND] = "not-found",
        [ERROR_EXISTS] = "exists",
        [ERROR_NOT_RUNNING] = "not-running",
        [ERROR_BUSY] = "busy",
        [ERROR_QUARANTINED] = "quarantined",
        [ERROR_CONFLICT] = "conflict",
        [ERROR_DAMAGED] = "damaged",
        [ERROR_NO_SPACE] = "no-space",
        [ERROR_LOST] = "lost",
    };
    return names[code];
}

void error_set(struct error *error, const char *format, ...)
{
    struct error fresh = {.code = ERROR_FAILED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *error = fresh;
}

static const char *remedy_for(int number)
{
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return "; free some space there";
    case EMFILE:
        return "; raise the limit with `ulimit -n`";
    default:
        return "";
    }
}

void error_set_errno(struct error *error, const char *format, ...)
{
    int number = errno;
    struct error action;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action.text, sizeof action.text, format, arguments);
    va_end(arguments);
    /* Unlike strerror(), this opens no message catalogue, which a jail would not survive. */
    const char *meaning = strerrordesc_np(number);
    error_set(error, "%s: %s%s", action.text, meaning ? meaning : "unknown error",
              remedy_for(number));
    if (number == ENOSPC || number == EDQUOT)
        error->code = ERROR_NO_SPACE;
    errno = number;
}

void error_prefix(struct error *error, const char *format, ...)
{
    enum error_code code = error->code;
    struct error context;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.text, sizeof context.text, format, arguments);
    va_end(arguments);
    error_set(error, "%s: %s", context.text, error->text);
    error->code = code;
}

static void print(const char *lines, size_t length)
{
    bool written = write_all(message_fd, lines, length);
    (void)written; /* there is nowhere left to report it */
}

static void hold(const char *line, size_t length)
{
    if (length > sizeof held.lines - held.length) {
        held.lost++;
        return;
    }
    memcpy(held.lines + held.length, line, length);
    held.length += length;
}

__attribute__((format(printf, 2, 0))) static void put_line(void (*put)(const char *, size_t),
                                                           const char *format, va_list arguments)
{
    char raw[1024];
    char line[2048] = "bulkhead: ";
    size_t length = strlen(line);
    vsnprintf(raw, sizeof raw, format, arguments);
    length += text_escape(line + length, sizeof line - length - 1, raw, strlen(raw));
    line[length++] = '\n';
    put(line, length);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_line(print, format, arguments);
    va_end(arguments);
}

void notify(const char *format, ...)
{
    if (notices_silenced)
        return;
    va_list arguments;
    va_start(arguments, format);
    put_line(held.is_on ? hold : print, format, arguments);
    va_end(arguments);
}

void hold_notices(void)
{
    held.is_on = true;
}

void release_notices(void)
{
    print(held.lines, held.length);
    if (held.lost)
        say("%zu more such lines; `bulkhead events` has what was denied", held.lost);
    held.is_on = false;
    held.length = held.lost = 0;
}

void silence_notices(void)
{
    notices_silenced = true;
}

bool notices_are_shown(void)
{
    return !notices_silenced;
}

void say_settle(void)
{
    if (message_fd != STDERR_FILENO)
        usleep(300 * 1000);
}

void say_through(int fd)
{
    message_fd = fd;
}
