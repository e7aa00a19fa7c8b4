#include "image/debian/signature.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image/debian/index.h"
#include "jail/launch.h"

#define STATUS_MAX (64 * KIB)

const struct tool tool_gpgv = {"gpgv", "gpgv"};

bool signature_check(const char *in_release, const char *keyring, struct buffer *text,
                     struct error *error)
{
    static const char *const arguments[] = {"--status-fd", "3", "--output", "-", "--keyring"};
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_BUFFER struct buffer status = {0};
    AUTO_CLOSE int input = open(in_release, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int status_file = memfd_create("status", MFD_CLOEXEC);
    if (input < 0 || status_file < 0)
        return fail_errno(error, "cannot read %s", in_release);
    if (!launch_foreign(&launch, &tool_gpgv, &jail_gpgv, error))
        return false;
    launch.jail.max_file_size = STATUS_MAX;
    launch_grant(&launch, keyring, JAIL_READ);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        strings_add(&launch.argv, arguments[i]);
    strings_add(&launch.argv, keyring);
    const int fds[] = {input, -1, -1, status_file};
    struct error complaint;
    bool accepted = child_run(launch_ready(&launch, fds, COUNT_OF(fds)), text, &complaint);
    if (lseek(status_file, 0, SEEK_SET) < 0 || !read_to_end(status_file, STATUS_MAX, &status))
        return fail_errno(error, "cannot read what gpgv said");
    return status_shows_debians_signature(buffer_text(&status)) ||
           fail_as(ERROR_DAMAGED, error, "it does not bear Debian's signature (%s)",
                   accepted ? "another key signed it" : complaint.text);
}
