#include "cli/capture.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SNAPSHOT_LENGTH = 262144
};

/* What comes through a pipe is kept in a nameless file, since it is read twice. */
static int open_seekable(const char *path)
{
    AUTO_CLOSE int fd =
        text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || lseek(fd, 0, SEEK_CUR) >= 0)
        return take_fd(&fd);
    const char *directory = getenv("TMPDIR");
    AUTO_CLOSE int copy =
        open(directory ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    uint8_t block[64 * KIB];
    for (ssize_t count; copy >= 0 && (count = read_fully(fd, block, sizeof block)) != 0;)
        if (count < 0 || !write_all(copy, block, (size_t)count))
            return -1;
    return take_fd(&copy);
}

static bool start_reading(struct capture *capture, int fd, struct error *error)
{
    char why[PCAP_ERRBUF_SIZE];
    if (capture->in)
        pcap_close(capture->in);
    capture->in = NULL;
    FILE *file = lseek(fd, 0, SEEK_SET) == 0 ? fdopen(dup(fd), "rb") : NULL;
    if (!file)
        return fail_errno(error, "it cannot be read");
    capture->in = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, why);
    if (!capture->in) {
        fclose(file);
        return fail(error, "it is not a whole pcap or pcapng file (%s)", why);
    }
    int type = pcap_datalink(capture->in);
    return type == DLT_EN10MB || type == DLT_USER0 ||
           fail(error,
                "its link type is %s, not Ethernet (1) or USER0 (147); capture on one "
                "Ethernet interface, not on `any`",
                pcap_datalink_val_to_description_or_dlt(type));
}

static bool read_through(struct capture *capture, struct error *error)
{
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    for (uintmax_t number = 1;; number++) {
        int outcome = pcap_next_ex(capture->in, &header, &bytes);
        if (outcome == PCAP_ERROR_BREAK)
            return true;
        if (outcome != 1)
            return fail(error, "it is truncated or damaged at frame %ju (%s)", number,
                        pcap_geterr(capture->in));
        if (header->caplen < header->len)
            return fail(error,
                        "frame %ju is truncated to %u of its %u bytes; capture again with `-s 0`",
                        number, header->caplen, header->len);
        capture->has_nanoseconds |= header->ts.tv_usec % 1000 != 0;
    }
}

static bool start_writing(struct capture *capture, const char *path, struct error *error)
{
    struct stat status;
    bool in_place = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    if (!in_place)
        text_format(capture->partial_path, PATH_MAX, "%s.%d.tmp", path, getpid());
    FILE *file = in_place ? fopen(path, "we") : fopen(capture->partial_path, "wxe");
    if (!file)
        return fail_errno(error, "cannot write %s", path);
    /* Microseconds, which every tool reads, unless that would lose digits. */
    capture->out_format = pcap_open_dead_with_tstamp_precision(
        DLT_USER0, SNAPSHOT_LENGTH,
        capture->has_nanoseconds ? PCAP_TSTAMP_PRECISION_NANO : PCAP_TSTAMP_PRECISION_MICRO);
    capture->out_path = path;
    capture->out = pcap_dump_fopen(capture->out_format, file);
    return capture->out ||
           fail(error, "cannot write %s: %s", path, pcap_geterr(capture->out_format));
}

bool capture_open(struct capture *capture, const char *path, const char *out_path,
                  struct error *error)
{
    AUTO_CLOSE int fd = open_seekable(path);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", path);
    if (!start_reading(capture, fd, error) || !read_through(capture, error) ||
        !start_reading(capture, fd, error))
        return fail(error, "cannot use %s: %s", path, error->text);
    return !out_path || start_writing(capture, out_path, error);
}

bool capture_next(struct capture *capture, uint8_t record[BH_RECORD_MAX], size_t *length)
{
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    if (pcap_next_ex(capture->in, &header, &bytes) != 1)
        return false;
    size_t added = pcap_datalink(capture->in) == DLT_EN10MB ? BH_HEADER_SIZE : 0;
    memset(record, 0, added);
    memcpy(record + added, bytes, MIN(header->caplen, BH_RECORD_MAX - added));
    *length = added + header->caplen;
    capture->time = header->ts;
    if (!capture->has_nanoseconds)
        capture->time.tv_usec /= 1000;
    return true;
}

void capture_write(struct capture *capture, const uint8_t *record, size_t length)
{
    const struct pcap_pkthdr header = {capture->time, (uint32_t)length, (uint32_t)length};
    pcap_dump((uint8_t *)capture->out, &header, record);
}

bool capture_close(struct capture *capture, bool succeeded, struct error *error)
{
    if (succeeded && capture->out &&
        (pcap_dump_flush(capture->out) < 0 || ferror(pcap_dump_file(capture->out)) ||
         (capture->partial_path[0] && rename(capture->partial_path, capture->out_path) < 0)))
        succeeded = fail_errno(error, "cannot write %s", capture->out_path);
    if (!succeeded && capture->out_path && capture->partial_path[0])
        unlink(capture->partial_path);
    if (capture->out)
        pcap_dump_close(capture->out);
    if (capture->out_format)
        pcap_close(capture->out_format);
    if (capture->in)
        pcap_close(capture->in);
    return succeeded;
}
