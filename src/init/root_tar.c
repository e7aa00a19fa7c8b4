/* Written by hand, because init is static and is copied into every guest. The format is POSIX pax,
 * with whatever may not fit a ustar header in an extended one. */
#include "init/root_tar.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <tar.h>
#include <unistd.h>

#include "base/files.h"
#include "init/disks.h"

enum {
    BLOCK = 512,
    OCTAL_MAX = 07777777
};

struct first_name {
    dev_t device;
    ino_t inode;
    char path[];
};

static int compare_inodes(const void *one, const void *other)
{
    return memcmp(one, other, offsetof(struct first_name, path));
}

/* NULL unless the file was written already, under another name. */
static const char *earlier_name(const char *path, const struct stat *status)
{
    static void *seen;
    if (!S_ISREG(status->st_mode) || status->st_nlink < 2)
        return NULL;
    struct first_name *name = allocate(1, sizeof *name + strlen(path) + 1);
    *name = (struct first_name){status->st_dev, status->st_ino};
    memcpy(name->path, path, strlen(path) + 1);
    struct first_name **found = tsearch(name, &seen, compare_inodes);
    INVARIANT(found);
    if (*found == name)
        return NULL;
    free(name);
    return (*found)->path;
}

static void add_record(struct buffer *out, const char *prefix, const char *key, const void *value,
                       size_t length)
{
    char head[XATTR_NAME_MAX + 64];
    size_t rest = strlen(prefix) + strlen(key) + length + 3, total = rest;
    /* The length counts its own digits. */
    while (total != rest + (size_t)snprintf(NULL, 0, "%zu", total))
        total++;
    text_format(head, sizeof head, "%zu %s%s=", total, prefix, key);
    buffer_append(out, head, strlen(head));
    buffer_append(out, value, length);
    buffer_append(out, "\n", 1);
}

static void add_number(struct buffer *out, const char *key, uintmax_t number)
{
    char digits[24];
    text_format(digits, sizeof digits, "%ju", number);
    add_record(out, "", key, digits, strlen(digits));
}

static void add_attributes(struct buffer *out, const char *path)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t size = llistxattr(path, names, sizeof names);
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
        ssize_t length = lgetxattr(path, name, value, sizeof value);
        if (length >= 0)
            add_record(out, "SCHILY.xattr.", name, value, (size_t)length);
    }
}

static void pad(FILE *out, uint64_t size)
{
    static const char zeros[BLOCK];
    fwrite(zeros, 1, -size % BLOCK, out);
}

static void put_header(FILE *out, char type, const struct stat *status, uint64_t size)
{
    char header[BLOCK] = "-";
    unsigned sum = 0;
    text_format(header + 100, 8, "%07o", status->st_mode & 07777);
    text_format(header + 108, 8, "%07o", status->st_uid & OCTAL_MAX);
    text_format(header + 116, 8, "%07o", status->st_gid & OCTAL_MAX);
    text_format(header + 124, 12, "%011jo", (uintmax_t)size % (UINTMAX_C(1) << 33));
    text_format(header + 136, 12, "%011o", (unsigned)MAX(status->st_mtime, 0));
    memset(header + 148, ' ', 8);
    header[156] = type;
    header[157] = type == LNKTYPE || type == SYMTYPE ? '-' : '\0';
    memcpy(header + 257, TMAGIC "\0" TVERSION, 9);
    text_format(header + 329, 8, "%07o", major(status->st_rdev));
    text_format(header + 337, 8, "%07o", minor(status->st_rdev));
    for (size_t i = 0; i < BLOCK; i++)
        sum += (uint8_t)header[i];
    text_format(header + 148, 7, "%06o", sum);
    fwrite(header, 1, BLOCK, out);
}

static bool put_contents(FILE *out, const char *path, uint64_t size)
{
    static uint8_t block[64 * KIB];
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (uint64_t left = size; left > 0;) {
        ssize_t count = read(fd, block, MIN(left, sizeof block));
        if (count <= 0 || fwrite(block, 1, (size_t)count, out) != (size_t)count)
            return false;
        left -= (size_t)count;
    }
    pad(out, size);
    return true;
}

static char type_of(mode_t mode)
{
    return S_ISDIR(mode)    ? DIRTYPE
           : S_ISLNK(mode)  ? SYMTYPE
           : S_ISCHR(mode)  ? CHRTYPE
           : S_ISBLK(mode)  ? BLKTYPE
           : S_ISFIFO(mode) ? FIFOTYPE
                            : REGTYPE;
}

static bool put_entry(FILE *out, const char *path, const struct stat *status)
{
    AUTO_BUFFER struct buffer extended = {0};
    char target[PATH_MAX] = "", type = type_of(status->st_mode);
    const char *earlier = earlier_name(path, status);
    if (earlier)
        type = LNKTYPE;
    if (type == SYMTYPE && readlink(path, target, sizeof target - 1) < 0)
        return false;
    const char *link = earlier ? earlier + 1 : target;
    uint64_t size = type == REGTYPE ? (uint64_t)status->st_size : 0;
    add_record(&extended, "", "hdrcharset", "BINARY", 6);
    add_record(&extended, "", "path", path + 1, strlen(path + 1));
    if (*link)
        add_record(&extended, "", "linkpath", link, strlen(link));
    add_number(&extended, "size", size);
    add_number(&extended, "uid", status->st_uid);
    add_number(&extended, "gid", status->st_gid);
    add_attributes(&extended, path);
    put_header(out, 'x', status, extended.length);
    fwrite(buffer_bytes(&extended), 1, extended.length, out);
    pad(out, extended.length);
    put_header(out, type, status, size);
    return size == 0 || put_contents(out, path, size);
}

static bool is_mount_point(const char *path)
{
    return text_equal(path, "/proc") || text_equal(path, "/sys") || text_equal(path, "/dev") ||
           text_equal(path, "/workspace") || mount_is_lent(path);
}

bool root_tar_write(int out, struct error *error)
{
    static const char end_mark[2 * BLOCK];
    FILE *file = fdopen(out, "w");
    FTS *walk = fts_open((char *[]){(char[]){"/"}, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!file || !walk)
        return fail_errno(error, "cannot read the root");
    setvbuf(file, NULL, _IOFBF, 64 * KIB);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool unreadable =
            entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR;
        if (!unreadable && (entry->fts_level == 0 || entry->fts_info == FTS_DP ||
                            S_ISSOCK(entry->fts_statp->st_mode)))
            continue;
        if (is_mount_point(entry->fts_path))
            fts_set(walk, entry, FTS_SKIP);
        else if (unreadable || !put_entry(file, entry->fts_path, entry->fts_statp))
            return fail_errno(error, "cannot copy %s", entry->fts_path);
    }
    fwrite(end_mark, 1, sizeof end_mark, file);
    return fclose(file) == 0 || fail_errno(error, "cannot send the root");
}
