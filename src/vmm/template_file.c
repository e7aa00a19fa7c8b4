#include "vmm/template_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/io.h"
#include "base/sparse_file.h"

#define HEADING "bulkhead template 1\n"

/* After the heading come runs, each with its part, length, place and checksum before its bytes.
 * The last belongs to no part, and has their number as its place. */
enum {
    RUN_HEADER_SIZE = 4 + 4 + 8 + 8,
    RUN_MAX = 256 * KIB, /* stays in the processor's cache between checking and copying */
    PAGE = 4 * KIB,
};

struct run {
    uint32_t part, length;
    uint64_t place;
    const uint8_t *bytes;
};

static uint64_t checksum(const struct run *run)
{
    return quick_checksum((uint64_t[]){run->part, run->length, run->place}, run->bytes,
                          run->length);
}

struct output {
    int fd;
    uint64_t runs;
};

static bool write_run(struct output *output, struct run run)
{
    uint8_t header[RUN_HEADER_SIZE];
    struct writer out = writer_of(header, sizeof header);
    put_le32(&out, run.part);
    put_le32(&out, run.length);
    put_le64(&out, run.place);
    put_le64(&out, checksum(&run));
    output->runs++;
    return write_all(output->fd, header, sizeof header) &&
           write_all(output->fd, run.bytes, run.length);
}

static bool is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}

static bool write_pages(struct output *output, struct run all)
{
    for (uint32_t start = 0, end; start < all.length; start = end + PAGE) {
        for (end = start; end < all.length && !is_zero(all.bytes + end);)
            end += PAGE;
        if (end > start && !write_run(output, (struct run){all.part, end - start, all.place + start,
                                                           all.bytes + start}))
            return false;
    }
    return true;
}

static bool write_sparse(struct output *output, enum template_part part, int fd)
{
    AUTO_FREE uint8_t *bytes = allocate(RUN_MAX, 1);
    off_t at = 0;
    while ((at = lseek(fd, at, SEEK_DATA)) >= 0) {
        at -= at % PAGE;
        ssize_t count = pread(fd, bytes, RUN_MAX, at);
        if (count <= 0 || count % PAGE ||
            !write_pages(output, (struct run){part, (uint32_t)count, (uint64_t)at, bytes}))
            return false;
        at += count;
    }
    return errno == ENXIO;
}

bool template_file_write(int out, int memory, int disk, const struct buffer *devices)
{
    struct output output = {.fd = out};
    return write_all(out, HEADING, strlen(HEADING)) && write_sparse(&output, PART_DISK, disk) &&
           write_sparse(&output, PART_MEMORY, memory) &&
           write_run(&output, (struct run){PART_DEVICES, (uint32_t)devices->length, 0,
                                           buffer_bytes(devices)}) &&
           write_run(&output, (struct run){PART_COUNT, 0, output.runs, NULL});
}

bool template_file_open(struct template_file *file, int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size > (off_t)strlen(HEADING)
                      ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0)
                      : MAP_FAILED;
    *file = (struct template_file){bytes == MAP_FAILED ? NULL : bytes, (size_t)size};
    if (file->bytes && memcmp(bytes, HEADING, strlen(HEADING)) != 0)
        template_file_close(file);
    return file->bytes != NULL;
}

/* Into `fd`, or else `out`. */
static bool copy_part(const struct template_file *file, enum template_part part, int fd,
                      struct buffer *out)
{
    struct reader in = reader_of(file->bytes + strlen(HEADING), file->size - strlen(HEADING));
    for (uint64_t runs = 0;; runs++) {
        struct run run;
        run.part = take_le32(&in);
        run.length = take_le32(&in);
        run.place = take_le64(&in);
        uint64_t sum = take_le64(&in);
        run.bytes = take(&in, run.length);
        if (in.failed || run.part >= PART_COUNT)
            return reader_finished(&in) && run.place == runs;
        if (run.part != part)
            continue;
        if (checksum(&run) != sum)
            return false;
        if (out)
            buffer_append(out, run.bytes, run.length);
        else if (pwrite(fd, run.bytes, run.length, (off_t)run.place) != (ssize_t)run.length)
            return false;
    }
}

bool template_file_copy(const struct template_file *file, enum template_part part, int fd)
{
    return copy_part(file, part, fd, NULL);
}

bool template_file_read_devices(const struct template_file *file, struct buffer *devices)
{
    return copy_part(file, PART_DEVICES, -1, devices);
}

void template_file_close(struct template_file *file)
{
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    file->bytes = NULL;
}
