/* An empty qcow2 image, version 2. It is four tables, nearly all zeros, so writing it here spares a
 * start of qemu-img and a package. Only QEMU ever reads it. */
#include "vmm/top_layer.h"

#include <endian.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"

#define CLUSTER_BITS 14
#define CLUSTER ((uint64_t)1 << CLUSTER_BITS)
#define BYTES_PER_L1_ENTRY (CLUSTER / sizeof(uint64_t) * CLUSTER)

enum {
    REFCOUNT_TABLE_CLUSTER = 1,
    REFCOUNT_BLOCK_CLUSTER,
    L1_CLUSTER
};

/* Big-endian. */
struct header {
    char magic[4];
    uint32_t version;
    uint64_t backing_name_offset;
    uint32_t backing_name_size, cluster_bits;
    uint64_t size;
    uint32_t encryption, l1_entries;
    uint64_t l1_offset, refcount_table_offset;
    uint32_t refcount_table_clusters, snapshot_count;
    uint64_t snapshots_offset;
};

static uint64_t divide_up(uint64_t amount, uint64_t unit)
{
    return (amount + unit - 1) / unit;
}

static bool put(int fd, uint64_t cluster, const void *bytes, size_t length)
{
    return pwrite(fd, bytes, length, (off_t)(cluster * CLUSTER)) == (ssize_t)length;
}

bool top_layer_write(int fd, uint64_t disk_size)
{
    uint64_t l1_entries = divide_up(disk_size, BYTES_PER_L1_ENTRY);
    uint64_t clusters = L1_CLUSTER + divide_up(l1_entries * sizeof(uint64_t), CLUSTER);
    const struct header header = {
        .magic = {'Q', 'F', 'I', (char)0xfb},
        .version = htobe32(2),
        .cluster_bits = htobe32(CLUSTER_BITS),
        .size = htobe64(disk_size),
        .l1_entries = htobe32((uint32_t)l1_entries),
        .l1_offset = htobe64(L1_CLUSTER * CLUSTER),
        .refcount_table_offset = htobe64(REFCOUNT_TABLE_CLUSTER * CLUSTER),
        .refcount_table_clusters = htobe32(1),
    };
    const uint64_t refcount_table = htobe64(REFCOUNT_BLOCK_CLUSTER * CLUSTER);
    AUTO_FREE uint16_t *refcounts = allocate(clusters, sizeof *refcounts);
    for (size_t i = 0; i < clusters; i++)
        refcounts[i] = htobe16(1);
    return ftruncate(fd, (off_t)(clusters * CLUSTER)) == 0 && put(fd, 0, &header, sizeof header) &&
           put(fd, REFCOUNT_TABLE_CLUSTER, &refcount_table, sizeof refcount_table) &&
           put(fd, REFCOUNT_BLOCK_CLUSTER, refcounts, clusters * sizeof *refcounts);
}

int top_layer_create(uint64_t disk_size, struct error *error)
{
    AUTO_CLOSE int fd = memfd_create("top-layer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && top_layer_write(fd, disk_size))
        return take_fd(&fd);
    error_set_errno(error, "cannot make a layer for the sandbox's disk");
    return -1;
}
