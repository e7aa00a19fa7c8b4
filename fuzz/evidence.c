/* Any event log gives a report that is plain text, and any change to a bundle fails `verify`. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzz.h"
#include "recovery/evidence/bundle.h"
#include "recovery/evidence/report.h"
#include "recovery/evidence/summary.h"
#include "recovery/evidence/verify.h"

enum {
    CHECKSUM_AT = 148,
    CHECKSUM_WIDTH = 8
};

static void check_report(int log, size_t size)
{
    struct report report;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *summary = summary_of_events(log, size);
    report_open(&report);
    report_add(&report, summary);
    report_write(&report, NULL, NULL, &text);
    report_close(&report);
    for (size_t i = 0; i < text.length; i++)
        INVARIANT(buffer_bytes(&text)[i] >= ' ' || buffer_bytes(&text)[i] == '\n');
}

static bool is_intact(int fd)
{
    char path[32];
    struct error error;
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    AUTO_JSON json_t *verdict = evidence_verify(path, NULL, &error);
    INVARIANT(verdict);
    return flag_at(verdict, "intact");
}

/* As a forger would, so that the change gets past the first check. */
static void mend_checksum(uint8_t *block)
{
    unsigned sum = 0;
    memset(block + CHECKSUM_AT, ' ', CHECKSUM_WIDTH);
    for (size_t i = 0; i < TAR_BLOCK_SIZE; i++)
        sum += block[i];
    text_format((char *)block + CHECKSUM_AT, CHECKSUM_WIDTH - 1, "%06o", sum);
}

static void check_changes(int fd, size_t size, struct reader *in)
{
    AUTO_FREE uint8_t *original = allocate(size, 1), *changed = allocate(size, 1);
    INVARIANT(pread(fd, original, size, 0) == (ssize_t)size && is_intact(fd));
    memcpy(changed, original, size);
    while (in->left) {
        size_t at = take_le16(in) % size;
        bool mends = take_u8(in) & 1;
        struct reader piece = take_piece(in);
        for (size_t i = 0; i < piece.left && at + i < size; i++)
            changed[at + i] = piece.at[i];
        if (mends)
            mend_checksum(changed + at - at % TAR_BLOCK_SIZE);
    }
    INVARIANT(pwrite(fd, changed, size, 0) == (ssize_t)size);
    INVARIANT(is_intact(fd) == (memcmp(original, changed, size) == 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader in = reader_of(data, size), events = take_piece(&in);
    AUTO_CLOSE int log = memfd_create("log", 0), tar = memfd_create("bundle", 0);
    struct bundle bundle;
    struct digest head;
    struct error error;
    INVARIANT(write_all(log, events.at, events.left));
    check_report(log, events.left);
    bundle_open(&bundle, tar, "the bundle");
    bundle.time = 0;
    INVARIANT(bundle_add_file(&bundle, "disk", log, events.left, true, &error) &&
              bundle_add_bytes(&bundle, BUNDLE_EVENTS, "", 0, &error) &&
              bundle_finish(&bundle, NULL, &head, &error));
    check_changes(tar, bundle.size, &in);
    bundle_close(&bundle);
    return 0;
}
