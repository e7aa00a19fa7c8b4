#include "vmm/template_lock.h"

#include <errno.h>
#include <fcntl.h>

#include "base/home.h"

/* All templates share one file, in which each has a byte. No child inherits this kind of lock. */
bool template_lock_try(const char *template_path, int *lock)
{
    char path[PATH_MAX], start_of_key[13];
    struct error ignored;
    text_format(start_of_key, sizeof start_of_key, "%s", path_last(template_path));
    const struct flock byte = {
        .l_type = F_WRLCK, .l_start = (off_t)strtoull(start_of_key, NULL, 16), .l_len = 1};
    *lock = home_path(HOME_CACHE, "templates.lock", path, &ignored)
                ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                : -1;
    if (*lock < 0 || fcntl(*lock, F_SETLK, &byte) == 0)
        return true;
    close_fd(lock);
    return errno != EAGAIN && errno != EACCES;
}
