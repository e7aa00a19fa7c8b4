/* What a mirror of Debian's archive sends, what gpgv makes of it, and a kernel's header. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "image/debian/index.h"
#include "image/kernel/source.h"
#include "unpacker/package.h"

static void check_file(const struct listed_file *file)
{
    char clean[PATH_MAX];
    INVARIANT(file->path[0] != '/' && path_clean(file->path, clean));
    INVARIANT(strspn(file->digest.hex, "0123456789abcdef") == 64);
}

static void read_as_text(const char *text)
{
    static struct kernel_packages kernel;
    struct listed_file file;
    if (release_find_file(text, "Packages", &file))
        check_file(&file);
    if (packages_find_kernel(text, &kernel))
        for (size_t i = 0; i < kernel.count; i++) {
            check_file(&kernel.items[i].file);
            INVARIANT(!strchr(kernel.items[i].version, '/'));
        }
    INVARIANT(!status_shows_debians_signature(text) || strstr(text, "VALIDSIG"));
}

static void read_as_package(const uint8_t *data, size_t size)
{
    AUTO_STAGING struct staging work = {0};
    struct error error;
    AUTO_CLOSE int in = memfd_create("package", MFD_CLOEXEC);
    INVARIANT(write_all(in, data, size) && lseek(in, 0, SEEK_SET) == 0);
    INVARIANT(staging_open(&work, "/tmp", &error));
    if (!package_unpack(in, work.lock, &error))
        INVARIANT(error.text[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    char version[128];
    if (size == 0)
        return 0;
    buffer_append(&text, data, size);
    read_as_text(buffer_text(&text));
    kernel_image_version(data, size, version);
    INVARIANT(!strchr(version, '/') && version[0] != '.');
    if (text_starts_with(buffer_text(&text), "!<arch>\n"))
        read_as_package(data, size);
    return 0;
}
