#include "base/download.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/http.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

enum {
    ATTEMPTS = 3,
    PATIENCE_SECONDS = 30,
    BAR_WIDTH = 30
};

struct transfer {
    struct download *download;
    int fd;
    size_t received;
    curl_off_t shown;
    struct error write_failure;
    char detail[CURL_ERROR_SIZE];
};

static size_t on_data(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    uint64_t size_max = transfer->download->size_max;
    if ((transfer->received += size * count) > size_max)
        error_set(&transfer->write_failure, "it is larger than %s", format_size(size_max).text);
    else if (!write_all(transfer->fd, bytes, size * count))
        error_set_errno(&transfer->write_failure, "cannot write %s", transfer->download->path);
    return *transfer->write_failure.text ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t total, curl_off_t done, curl_off_t to_send,
                       curl_off_t sent)
{
    static const char full[BAR_WIDTH + 1] = "##############################";
    struct transfer *transfer = context;
    (void)to_send;
    (void)sent;
    if (!done || (done != total && transfer->shown && done - transfer->shown < (curl_off_t)MIB / 4))
        return 0;
    transfer->shown = done;
    fprintf(stderr, "\rbulkhead: %-10s [%-*.*s] %s\033[K", transfer->download->label, BAR_WIDTH,
            total > 0 ? (int)(done * BAR_WIDTH / total) : 0, full,
            format_size((uint64_t)done).text);
    return 0;
}

static void configure(CURL *curl, struct transfer *transfer, struct curl_slist *headers)
{
    const struct download *download = transfer->download;
    bool plain = text_starts_with(download->url, "http:");
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, plain ? "http,https" : "https");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, plain ? "http,https" : "https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 5L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 4L * PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_FILETIME, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!isatty(STDERR_FILENO));
    if (download->modified > 0 && !*download->etag) {
        curl_easy_setopt(curl, CURLOPT_TIMECONDITION, (long)CURL_TIMECOND_IFMODSINCE);
        curl_easy_setopt(curl, CURLOPT_TIMEVALUE, download->modified);
    }
}

static bool read_answer(CURL *curl, struct download *download, long *wait, struct error *error)
{
    long status = 0, unmet = 0;
    curl_off_t asked = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_CONDITION_UNMET, &unmet);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &asked);
    if (status != 200 && status != 304 && status != 404) {
        bool passing = status >= 500 || status == 429 || status == 408;
        *wait = !passing ? -1 : MAX(*wait, MIN((long)asked, PATIENCE_SECONDS));
        return fail(error, "the server answered with status %ld", status);
    }
    download->outcome = status == 404            ? DOWNLOAD_ABSENT
                        : status == 304 || unmet ? DOWNLOAD_UNCHANGED
                                                 : DOWNLOAD_NEW;
    if (!text_format(download->etag, sizeof download->etag, "%s", http_header(curl, "ETag")))
        download->etag[0] = '\0';
    curl_easy_getinfo(curl, CURLINFO_FILETIME, &download->modified);
    return true;
}

/* Sets `wait` to -1 if another attempt would fare no better. */
static bool attempt(struct download *download, long *wait, struct error *error)
{
    char condition[300];
    AUTO_CLOSE int fd = open(download->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    struct transfer transfer = {.download = download, .fd = fd};
    CURL *curl = http_begin(download->url, transfer.detail, error);
    if (!curl)
        return false;
    text_format(condition, sizeof condition, "If-None-Match: %s", download->etag);
    struct curl_slist *headers = *download->etag ? curl_slist_append(NULL, condition) : NULL;
    configure(curl, &transfer, headers);
    CURLcode code = curl_easy_perform(curl);
    if (transfer.shown)
        fputs("\r\033[K", stderr);
    bool answered = code == CURLE_OK && read_answer(curl, download, wait, error);
    curl_slist_free_all(headers);
    if (code == CURLE_OK)
        return answered;
    if (!http_failure_may_pass(code))
        *wait = -1;
    return fail(error, "%s",
                *transfer.write_failure.text ? transfer.write_failure.text
                : *transfer.detail           ? transfer.detail
                                             : curl_easy_strerror(code));
}

bool download(struct download *download, struct error *error)
{
    for (long count = 1;; count++) {
        long wait = count;
        if (attempt(download, &wait, error))
            return true;
        if (wait < 0 || count == ATTEMPTS)
            return false;
        sleep((unsigned)wait);
    }
}
