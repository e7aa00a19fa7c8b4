#include "image/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

enum {
    ESCAPE = 0x1b,
    NUMBER_MAX = 9999
};

void progress_open(struct progress *progress, int *for_program)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    struct winsize size;
    *progress = (struct progress){.from_program = -1};
    AUTO_CLOSE int master = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? posix_openpt(flags) : -1;
    *for_program = master >= 0 && unlockpt(master) == 0 ? ioctl(master, TIOCGPTPEER, flags) : -1;
    if (*for_program < 0)
        return;
    ioctl(master, TIOCSWINSZ, &size);
    progress->from_program = take_fd(&master);
}

static void end_sequence(struct progress *progress, char final, struct buffer *out)
{
    char sequence[16] = "";
    unsigned up = MIN(MAX(progress->number, 1), progress->lines);
    if (final == 'A' && up > 0) {
        progress->lines -= up;
        text_format(sequence, sizeof sequence, "\033[%uA", up);
    } else if (final == 'J' && progress->number == 0) {
        text_format(sequence, sizeof sequence, "\033[J");
    }
    buffer_append(out, sequence, strlen(sequence));
}

static void filter(struct progress *progress, char byte, struct buffer *out)
{
    if (byte == ESCAPE) {
        progress->state = PROGRESS_ESCAPE;
        progress->number = 0;
    } else if (progress->state == PROGRESS_ESCAPE) {
        progress->state = byte == '[' ? PROGRESS_SEQUENCE : PROGRESS_TEXT;
    } else if (progress->state == PROGRESS_SEQUENCE && byte >= '0' && byte <= '9') {
        progress->number = MIN(10 * progress->number + (unsigned)(byte - '0'), NUMBER_MAX);
    } else if (progress->state == PROGRESS_SEQUENCE) {
        end_sequence(progress, byte, out);
        progress->state = PROGRESS_TEXT;
    } else if (byte == '\n' || (byte >= ' ' && byte <= '~')) {
        progress->lines += byte == '\n';
        buffer_append(out, &byte, 1);
    }
}

bool progress_relay(struct progress *progress)
{
    char bytes[4096];
    AUTO_BUFFER struct buffer shown = {0};
    ssize_t count = read(progress->from_program, bytes, sizeof bytes);
    if (count <= 0)
        return count < 0 && errno == EINTR;
    for (ssize_t i = 0; i < count; i++)
        filter(progress, bytes[i], &shown);
    bool written = write_all(STDERR_FILENO, buffer_bytes(&shown), shown.length);
    (void)written; /* a pull can do without its bars */
    return true;
}
