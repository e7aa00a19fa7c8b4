#include "base/http.h"

#include <unistd.h>

static CURL *shared;
static pid_t owner; /* after a fork, its connections are the parent's */

void http_hang_up(void)
{
    if (owner == getpid())
        curl_easy_cleanup(shared);
    shared = NULL;
}

CURL *http_begin(const char *url, char detail[CURL_ERROR_SIZE], struct error *error)
{
    if (owner != getpid() || !shared)
        shared = curl_easy_init();
    owner = getpid();
    CURL *curl = shared;
    if (!curl) {
        error_set(error, "libcurl cannot start");
        return NULL;
    }
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bulkhead/" BULKHEAD_VERSION);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    const char *bundle = getenv("SSL_CERT_FILE");
    if (bundle && *bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    return curl;
}

bool http_failure_may_pass(CURLcode code)
{
    return code != CURLE_WRITE_ERROR && code != CURLE_PEER_FAILED_VERIFICATION &&
           code != CURLE_SSL_CERTPROBLEM && code != CURLE_SSL_CACERT_BADFILE &&
           code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_URL_MALFORMAT;
}

const char *http_header(CURL *curl, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                   : "";
}
