/* What the unpacker reads. The first byte chooses: layers, the documents of an image, the bytes of
 * an archive, or a guest's tree stream. Digests and checksums are made right, so that the search
 * gets past them. Whatever is accepted must come out as a tar that is safe to extract anywhere. */
#include <archive_entry.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/files.h"
#include "base/table.h"
#include "fuzz.h"
#include "unpacker/flatten.h"
#include "unpacker/layer.h"
#include "unpacker/tar_writer.h"
#include "wire/tree.h"

enum {
    ALLOWANCE = 64 * KIB,
    PATHS_MAX = 4096,
    PATH_SIZE = 1024,
    CHECKSUM_AT = 148
};

static int memory_file(const void *bytes, size_t size)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    INVARIANT(fd >= 0 && write_all(fd, bytes, size) && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

/* Each path is clean and new, lies in a directory that came before, and links to no directory. */
static void check_flat(int fd, off_t start, bool may_hold_whiteouts)
{
    static char directory, other;
    AUTO_ARCHIVE struct archive *in = archive_new_tar_reader();
    AUTO_STRINGS struct strings paths = {0};
    struct table seen;
    struct archive_entry *entry;
    table_open(&seen, PATHS_MAX);
    table_add(&seen, "", &directory);
    INVARIANT(lseek(fd, start, SEEK_SET) == start &&
              archive_read_open_fd(in, fd, 4096) == ARCHIVE_OK);
    for (int outcome;
         !table_full(&seen) && (outcome = archive_read_next_header(in, &entry)) != ARCHIVE_EOF;) {
        char clean[PATH_MAX];
        INVARIANT(outcome >= ARCHIVE_WARN);
        const char *path = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);
        INVARIANT(path_clean(path, clean) && text_equal(path, clean) && !table_find(&seen, path));
        INVARIANT(!target || table_find(&seen, target) == &other);
        INVARIANT(may_hold_whiteouts || archive_entry_filetype(entry) == AE_IFDIR ||
                  !text_starts_with(path_last(path), ".wh."));
        path_to_parent(clean);
        INVARIANT(table_find(&seen, clean) == &directory);
        strings_add(&paths, path);
        table_add(&seen, paths.items[paths.count - 1],
                  archive_entry_filetype(entry) == AE_IFDIR ? &directory : &other);
    }
    table_close(&seen);
}

static struct archive *begin_tar(int fd)
{
    struct archive *out = archive_write_new();
    archive_write_set_format_pax_restricted(out);
    archive_write_set_bytes_in_last_block(out, 1);
    INVARIANT(archive_write_open_fd(out, fd) == ARCHIVE_OK);
    return out;
}

/* From few names, so that entries meet. */
static const char *take_path(struct reader *in, char path[PATH_SIZE])
{
    static const char *const names[] = {"a", "b", "c", "..", "", ".wh.a", ".wh.b", ".wh..wh..opq"};
    uint16_t bits = take_le16(in);
    size_t count = bits % 4U + 1, used = 0;
    for (bits >>= 2; count-- > 0; bits >>= 3)
        used += (size_t)snprintf(path + used, PATH_SIZE - used, "%s%s", names[bits % 8],
                                 count ? "/" : "");
    return path;
}

/* False at the end of a layer. */
static bool put_entry(struct reader *in, struct archive *out)
{
    static const unsigned types[] = {AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFREG, AE_IFCHR, AE_IFIFO};
    char path[PATH_SIZE];
    uint8_t choice = take_u8(in), kind = choice % 8;
    if (in->failed || kind >= COUNT_OF(types))
        return false;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_filetype(entry, types[kind]);
    archive_entry_set_size(entry, kind == 0 ? 4 : 0);
    archive_entry_copy_pathname(entry, take_path(in, path));
    if (kind == 2)
        archive_entry_copy_symlink(entry, take_path(in, path));
    if (kind == 3)
        archive_entry_copy_hardlink(entry, take_path(in, path));
    if (choice & 8)
        archive_entry_xattr_add_entry(entry, "user.a", path, strlen(path));
    if (archive_write_header(out, entry) == ARCHIVE_OK)
        archive_write_data(out, "data", 4);
    archive_entry_free(entry);
    return true;
}

static void try_layers(struct reader in)
{
    AUTO_CLOSE int layers = memory_file("", 0), flat = memory_file("", 0);
    AUTO_ROOT_TREE struct root_tree tree;
    struct spool spool = {.fd = -1};
    struct error error;
    root_tree_open(&tree);
    for (uint64_t start = 0, end; in.left > 0; start = end) {
        struct archive *out = begin_tar(layers);
        while (put_entry(&in, out))
            continue;
        archive_write_free(out);
        end = (uint64_t)lseek(layers, 0, SEEK_CUR);
        if (!layer_apply(&tree, &spool, (struct extent){layers, start, end - start}, LAYER_OF_IMAGE,
                         &error))
            return;
    }
    INVARIANT(tar_write(&tree, flat, &error));
    check_flat(flat, 0, false);
}

static void try_archive(int fd)
{
    AUTO_CLOSE int flat = memory_file("", 0), spool = memory_file("", 0);
    AUTO_CLOSE int settings = memory_file("", 0);
    const struct flattening job = {fd, flat, spool, settings, "name", ALLOWANCE};
    struct error error;
    INVARIANT(lseek(fd, 0, SEEK_SET) == 0);
    if (flatten(&job, &error))
        check_flat(flat, sizeof(uint32_t), true);
}

static void put_file(struct archive *out, const char *path, const void *bytes, size_t size)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_size(entry, (la_int64_t)size);
    INVARIANT(archive_write_header(out, entry) == ARCHIVE_OK);
    archive_write_data(out, bytes, size);
    archive_entry_free(entry);
}

/* Each piece is a blob, in which a byte N below 8 stands for the digest of blob N. Blob 0 is a
 * layer, and the last is also the index. */
static void try_documents(struct reader in, const char *index_name)
{
    struct digest digests[8] = {0};
    AUTO_BUFFER struct buffer blob = {0};
    AUTO_CLOSE int fd = memory_file("", 0), layer = memory_file("", 0);
    struct archive *out = begin_tar(layer);
    put_file(out, "a", "data", 4);
    archive_write_free(out);
    INVARIANT(lseek(layer, 0, SEEK_SET) == 0 && read_to_end(layer, MIB, &blob));
    out = begin_tar(fd);
    for (size_t count = 0; count < COUNT_OF(digests); count++) {
        char path[PATH_SIZE];
        digests[count] = digest_of(buffer_text(&blob), blob.length);
        text_format(path, sizeof path, "blobs/sha256/%s", digests[count].hex);
        put_file(out, path, buffer_bytes(&blob), blob.length);
        if (in.left == 0)
            break;
        buffer_consume(&blob, blob.length);
        for (struct reader piece = take_piece(&in); piece.left > 0;) {
            uint8_t byte = take_u8(&piece);
            if (byte <= count)
                buffer_append(&blob, digests[byte].hex, strlen(digests[byte].hex));
            else
                buffer_append(&blob, &byte, 1);
        }
    }
    put_file(out, "oci-layout", "{}", 2);
    put_file(out, index_name, buffer_bytes(&blob), blob.length);
    archive_write_free(out);
    try_archive(fd);
}

/* Each piece is a block, filled up with zeros. One that says "ustar" gets its checksum. */
static void try_blocks(struct reader in)
{
    AUTO_CLOSE int fd = memory_file("", 0);
    while (in.left > 0) {
        uint8_t block[TAR_BLOCK] = {0};
        struct reader piece = take_piece(&in);
        take_copy(&piece, block, MIN(piece.left, sizeof block));
        if (memmem(block, sizeof block, "ustar", 5)) {
            unsigned sum = 0;
            memset(block + CHECKSUM_AT, ' ', 8);
            for (size_t i = 0; i < sizeof block; i++)
                sum += block[i];
            snprintf((char *)block + CHECKSUM_AT, 8, "%06o", sum);
        }
        INVARIANT(write_all(fd, block, sizeof block));
    }
    try_archive(fd);
}

/* Nothing may appear beside the directory that it is given. */
static void try_tree_stream(struct reader in)
{
    char top[] = "/dev/shm/bulkhead-fuzz-XXXXXX";
    AUTO_STRINGS struct strings names = {0};
    struct error error;
    INVARIANT(mkdtemp(top));
    AUTO_CLOSE int outer = open_directory(AT_FDCWD, top), fd = memory_file(in.at, in.left);
    INVARIANT(mkdirat(outer, "inner", 0700) == 0);
    AUTO_CLOSE int inner = open_directory(outer, "inner");
    INVARIANT(tree_unpack(fd, inner, ALLOWANCE, &error) || error.text[0]);
    INVARIANT(list_directory(outer, ".", &names) && names.count == 1);
    INVARIANT(remove_tree(AT_FDCWD, top));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool prepared;
    if (!prepared)
        archive_prepare();
    prepared = true;
    struct reader in = reader_of(data, size);
    uint8_t choice = take_u8(&in) % 5;
    if (choice == 0)
        try_layers(in);
    else if (choice <= 2)
        try_documents(in, choice == 1 ? "index.json" : "manifest.json");
    else if (choice == 3)
        try_blocks(in);
    else
        try_tree_stream(in);
    return 0;
}
