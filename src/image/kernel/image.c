/* A kernel's own file: a bzImage, or an ELF vmlinux. */
#include <ctype.h>
#include <elf.h>

#include "base/bytes.h"
#include "image/kernel/source.h"
#include "image/unpack.h"

#define IMAGE_SIZE_MAX (256 * MIB)

/* The x86 boot protocol's header. */
enum {
    SETUP_SECTORS = 0x1f1,
    BOOT_MAGIC = 0x202,
    VERSION_PLACE = 0x20e,
    PAYLOAD_PLACE = 0x248,
    SECTOR_SIZE = 512
};

static struct reader reader_at(struct reader image, size_t offset)
{
    take(&image, offset);
    return image;
}

static bool has_boot_header(struct reader image)
{
    struct reader magic = reader_at(image, BOOT_MAGIC);
    const uint8_t *signature = take(&magic, 4);
    return signature && memcmp(signature, "HdrS", 4) == 0;
}

/* It becomes a part of paths. */
static bool take_version(struct reader in, char version[128])
{
    size_t length = 0;
    for (uint8_t byte; length < 127 && (byte = take_u8(&in)) && byte != ' '; length++) {
        if (length == 0 ? !isdigit(byte) : !isalnum(byte) && !strchr(".+-_~", byte))
            break;
        version[length] = (char)byte;
    }
    version[length] = '\0';
    return length > 0;
}

void kernel_image_version(const uint8_t *bytes, size_t length, char version[128])
{
    static const char banner[] = "Linux version ";
    struct reader rest = reader_of(bytes, length), place = reader_at(rest, VERSION_PLACE);
    version[0] = '\0';
    if (has_boot_header(rest)) {
        take_version(reader_at(rest, SECTOR_SIZE + (size_t)take_le16(&place)), version);
        return;
    }
    for (const uint8_t *found; (found = memmem(rest.at, rest.left, banner, strlen(banner)));) {
        rest = reader_at(rest, (size_t)(found - rest.at) + strlen(banner));
        if (take_version(rest, version))
            return;
    }
}

bool kernel_part_too_large(const char *path, size_t limit, struct error *error)
{
    return fail(error,
                "%s is larger than %zu MiB; remove its debugging information with `strip -g`", path,
                limit / MIB);
}

bool read_kernel_part(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    return read_file(path, limit, out, error) ||
           (out->length > limit && kernel_part_too_large(path, limit, error));
}

static bool starts_at_pvh_entry(const struct buffer *image)
{
    static const uint8_t note[] = {18, 0, 0, 0, 'X', 'e', 'n', 0}; /* XEN_ELFNOTE_PHYS32_ENTRY */
    return image->length > SELFMAG && memcmp(buffer_bytes(image), ELFMAG, SELFMAG) == 0 &&
           memmem(buffer_bytes(image), image->length, note, sizeof note);
}

bool kernel_image_read(const char *path, struct buffer *out, struct error *error)
{
    if (!read_kernel_part(path, IMAGE_SIZE_MAX, out, error))
        return false;
    if (starts_at_pvh_entry(out))
        return true;
    const struct reader image = reader_of(buffer_bytes(out), out->length);
    struct reader sectors = reader_at(image, SETUP_SECTORS),
                  place = reader_at(image, PAYLOAD_PLACE);
    size_t start = (take_u8(&sectors) + (size_t)1) * SECTOR_SIZE + take_le32(&place);
    size_t length = take_le32(&place);
    struct reader rest = reader_at(image, start);
    const uint8_t *payload = take(&rest, length);
    if (!has_boot_header(image) || !payload || length < 8)
        return fail(error,
                    "%s is not a whole x86-64 Linux kernel (a bzImage, or a vmlinux with PVH)",
                    path);
    /* The build appends the size, which only gzip counts as its own. */
    bool is_gzip = payload[0] == 0x1f;
    struct buffer plain = {0};
    if (unpack_bytes(payload, length - (is_gzip ? 0 : 4), &plain, error) &&
        starts_at_pvh_entry(&plain)) {
        buffer_free(out);
        *out = plain;
    } else {
        buffer_free(&plain);
    }
    return true;
}
