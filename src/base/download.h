/* One file from a URL, with retries and a progress bar. Like base/http.h, it needs libcurl. */
#pragma once

#include "base/error.h"

struct download {
    const char *label, *url, *path;
    uint64_t size_max;
    char etag[256]; /* in: of the copy that we have; out: of the new one */
    long modified;  /* likewise; 0 if unknown */
    enum download_outcome {
        DOWNLOAD_NEW,
        DOWNLOAD_FAILED, /* only as the exit status of bulkhead-download */
        DOWNLOAD_UNCHANGED,
        DOWNLOAD_ABSENT
    } outcome;
};

MUST_CHECK bool download(struct download *download, struct error *error);
