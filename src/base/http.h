/* What every use of libcurl shares. It is slow to load, so `bulkhead` itself links none of this. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* The one handle of this process, which keeps its connections. It comes with our defaults and with
 * nothing of the last request. `detail` must last until the next call. NULL on failure. */
CURL *http_begin(const char *url, char detail[CURL_ERROR_SIZE], struct error *error);
/* False if another attempt would fare no better. */
bool http_failure_may_pass(CURLcode code);
/* Of the last response; "" if it had none. */
const char *http_header(CURL *curl, const char *name);
/* Closes the connections that are kept for the next request. */
void http_hang_up(void);
