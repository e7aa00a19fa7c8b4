#include <poll.h>
#include <unistd.h>

#include "base/io.h"
#include "base/loop.h"
#include "base/units.h"
#include "fleet/nomad_settings.h"

enum {
    RESPONSE_MAX = 64 * MIB,
    COMPLAINT_MAX = 4 * KIB,
    LIST_MAX = 1000 * 1000,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 4000,
    SHORTEST_WAIT_MS = 1000,
    /* A wrong address should not take half a minute to show. */
    FIRST_CONTACT_TIMEOUT_MS = 2000,
    /* A server that has just restarted knows no token, until it has read its log. */
    RECOVERY_MS = 60 * 1000
};
#define PAGE_SIZE_TEXT "500"

struct response {
    CURL *curl;
    int fd; /* -1 to keep it in `text` */
    uint64_t limit, received;
    struct buffer text;
    struct error failure;
    char detail[CURL_ERROR_SIZE];
};

static void extend(struct nomad_call *call, const char *plain, const char *to_escape)
{
    char *escaped = curl_easy_escape(NULL, to_escape, 0);
    size_t used = strlen(call->path);
    call->too_long |= !escaped || !text_format(call->path + used, sizeof call->path - used, "%s%s",
                                               plain, escaped);
    curl_free(escaped);
}

void nomad_path(struct nomad_call *call, const char *before, const char *id, const char *after)
{
    text_format(call->path, sizeof call->path, "/v1/%s", before);
    if (id)
        extend(call, "/", id);
    if (after)
        extend(call, "/", after);
}

void nomad_parameter(struct nomad_call *call, const char *name, const char *value)
{
    extend(call, strchr(call->path, '?') ? "&" : "?", name);
    extend(call, "=", value);
}

void nomad_await_change(struct nomad_call *call, uint64_t index, const char *wait)
{
    char number[24];
    if (index == 0)
        return;
    text_format(number, sizeof number, "%ju", (uintmax_t)index);
    nomad_parameter(call, "index", number);
    nomad_parameter(call, "wait", wait);
}

bool nomad_pause(uint64_t waited_ms, uint64_t longest_ms, int interrupt)
{
    uint16_t chance;
    uint64_t pause = MIN(SHORTEST_WAIT_MS + waited_ms / 4, longest_ms);
    http_hang_up();
    random_fill(&chance, sizeof chance);
    return poll(&(struct pollfd){interrupt ? interrupt : -1, POLLIN, 0}, 1,
                (int)(pause / 2 + chance % (pause / 2))) <= 0;
}

static size_t on_data(char *bytes, size_t size, size_t count, void *context)
{
    struct response *response = context;
    size_t length = size * count;
    long status = 0;
    curl_easy_getinfo(response->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200) {
        buffer_append(&response->text, bytes, MIN(length, COMPLAINT_MAX - response->text.length));
        return length;
    }
    if ((response->received += length) > response->limit)
        error_set(&response->failure, "its answer is larger than %s",
                  format_size(response->limit).text);
    else if (response->fd < 0)
        buffer_append(&response->text, bytes, length);
    else if (!write_all(response->fd, bytes, length))
        error_set_errno(&response->failure, "cannot store its answer");
    return *response->failure.text ? 0 : length;
}

static CURLcode perform(const struct nomad *nomad, const struct nomad_call *call,
                        struct response *response, uint64_t timeout_ms)
{
    CURL *curl = response->curl;
    AUTO_BUFFER struct buffer body = {0};
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    struct curl_slist *route =
        *nomad->connect_to ? curl_slist_append(NULL, nomad->connect_to) : NULL;
    if (*nomad->token_header)
        headers = curl_slist_append(headers, nomad->token_header);
    if (*nomad->host_header)
        headers = curl_slist_append(headers, nomad->host_header);
    if (call->body) {
        json_serialise(call->body, false, &body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_text(&body));
    }
    nomad_configure(nomad, curl);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, route);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, response);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)timeout_ms);
    /* A file may take long, as long as it keeps coming. */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, response->fd < 0 ? (long)timeout_ms : 0L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)(timeout_ms / 1000 + 1));
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    curl_slist_free_all(route);
    return code;
}

/* As Nomad does with a connection beyond its limit. */
static bool was_turned_away(const char *detail)
{
    return text_matches(detail, "reset by peer|SSL_ERROR_SYSCALL|not connected", NULL);
}

/* Returns whether it may pass. */
static bool explain_failure(const struct nomad *nomad, CURLcode code,
                            const struct response *response, struct error *error)
{
    const char *cause = *response->failure.text ? response->failure.text
                        : *response->detail     ? response->detail
                                                : curl_easy_strerror(code);
    bool wants_certificate = strstr(cause, "alert") && strstr(cause, "certificate");
    error_set(error, "Nomad at %s: %s%s", nomad->address, cause,
              wants_certificate        ? "; set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY"
              : was_turned_away(cause) ? "; check NOMAD_ADDR, and Nomad's http_max_conns_per_client"
              : code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE
                  ? "; check NOMAD_CACERT and NOMAD_TLS_SERVER_NAME"
              : code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
                      code == CURLE_SSL_CONNECT_ERROR
                  ? "; check NOMAD_ADDR"
                  : "");
    return !wants_certificate && http_failure_may_pass(code);
}

/* Returns whether it may pass. Nomad answers 500 both to requests that can never work and while it
 * elects a leader, so only its words tell them apart. */
static bool explain_refusal(const struct nomad *nomad, const struct nomad_call *call,
                            const char *words, struct error *error)
{
    long status = call->status;
    bool is_about_token = status == 401 || (status == 403 && !strstr(words, "scheduler")) ||
                          (status == 500 && strstr(words, "ACL token"));
    if (is_about_token)
        error_set(error, "Nomad refused the request (%.100s); %s a token that has %s", words,
                  *nomad->token_header ? "NOMAD_TOKEN must be" : "set NOMAD_TOKEN to", call->needs);
    else if (strstr(words, "No path to region"))
        error_set(error, "Nomad at %s cannot reach that region; check NOMAD_REGION",
                  nomad->address);
    else if (status / 100 == 3)
        error_set(error,
                  "Nomad at %s redirects; the token goes nowhere else, so set NOMAD_ADDR to "
                  "the final address",
                  nomad->address);
    else
        error_set(error, "Nomad answered %ld to %.*s: %.300s", status,
                  (int)strcspn(call->path, "?"), call->path, words);
    return status == 429 || (status >= 502 && status <= 504) ||
           (status == 500 && text_matches(words, "[Ll]eader|EOF|onnection|i/o|Not ready", NULL)) ||
           (call->asks_node && strstr(words, "No path to node"));
}

static void read_headers(CURL *curl, struct nomad_call *call)
{
    const char *index = http_header(curl, "X-Nomad-Index");
    if (!text_to_number(index, strlen(index), UINT64_MAX, &call->index))
        call->index = 0;
    SET_TEXT(call->next_token, http_header(curl, "X-Nomad-NextToken"));
}

static bool make_url(const struct nomad *nomad, struct nomad_call call, char *url, size_t capacity,
                     struct error *error)
{
    const char *region = nomad_variable("NOMAD_REGION"), *space = nomad_variable("NOMAD_NAMESPACE");
    if (region)
        nomad_parameter(&call, "region", region);
    if (space && !strstr(call.path, "namespace="))
        nomad_parameter(&call, "namespace", space);
    return (!call.too_long && text_format(url, capacity, "%s%s", nomad->base, call.path)) ||
           fail(error, "a request to Nomad may have %d bytes; a name is too long", NOMAD_PATH_SIZE);
}

static bool start_afresh(struct response *response, const char *url, struct error *error)
{
    buffer_free(&response->text);
    response->received = 0;
    if (response->fd >= 0 && (ftruncate(response->fd, 0) < 0 || lseek(response->fd, 0, SEEK_SET)))
        return fail_errno(error, "cannot store Nomad's answer");
    return (response->curl = http_begin(url, response->detail, error)) != NULL;
}

/* What this process has seen of the servers, from one request to the next. */
static struct {
    bool has_answered;
    json_t *granted; /* the rights that the token has shown */
    uint64_t recovers_until;
} history;

static void note_granted(const char *right)
{
    if (!history.granted)
        history.granted = json_object();
    json_object_set_new(history.granted, right, json_true());
}

/* A whole restart can fall between two requests, and then only a lost right shows it. */
static bool is_refusal_from_restart(const struct nomad_call *call, CURLcode code, bool may_pass)
{
    bool is_down = may_pass && code != CURLE_OK && code != CURLE_OPERATION_TIMEDOUT;
    bool has_forgotten =
        call->status == 403 && !may_pass && json_object_del(history.granted, call->needs) == 0;
    if (is_down || has_forgotten)
        history.recovers_until = monotonic_ms() + RECOVERY_MS;
    return call->status == 403 && monotonic_ms() < history.recovers_until;
}

static bool exchange(const struct nomad *nomad, struct nomad_call *call, struct response *response,
                     struct error *error)
{
    char url[NOMAD_PATH_SIZE + sizeof nomad->base];
    uint64_t began = monotonic_ms();
    uint64_t timeout = call->timeout_ms ? call->timeout_ms : NOMAD_TIMEOUT_MS;
    if (!make_url(nomad, *call, url, sizeof url, error))
        return false;
    for (uint64_t pause = FIRST_PAUSE_MS, spent = 0;; pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        curl_off_t asked = 0;
        uint16_t chance;
        if (!start_afresh(response, url, error))
            return false;
        CURLcode code = perform(nomad, call, response, timeout - spent);
        curl_easy_getinfo(response->curl, CURLINFO_RESPONSE_CODE, &call->status);
        curl_easy_getinfo(response->curl, CURLINFO_RETRY_AFTER, &asked);
        history.has_answered |= call->status != 0 || was_turned_away(response->detail);
        if (code == CURLE_OK && (call->status == 200 || call->status == 204)) {
            read_headers(response->curl, call);
            note_granted(call->needs);
            return true;
        }
        bool may_pass =
            code == CURLE_OK
                ? explain_refusal(nomad, call, text_trim(buffer_text(&response->text)), error)
                : explain_failure(nomad, code, response, error);
        if (is_refusal_from_restart(call, code, may_pass)) {
            call->status = 503;
            may_pass = true;
        }
        /* Clients that failed together should not come back together. */
        random_fill(&chance, sizeof chance);
        uint64_t wait = MAX(pause + chance % pause, MIN((uint64_t)asked, timeout) * 1000);
        spent = monotonic_ms() - began + wait;
        if (!may_pass || spent >= timeout ||
            (!history.has_answered && spent >= FIRST_CONTACT_TIMEOUT_MS))
            return false;
        struct pollfd interrupt = {call->interrupt ? call->interrupt : -1, POLLIN, 0};
        if (poll(&interrupt, 1, (int)wait) > 0)
            return false;
    }
}

json_t *nomad_ask(struct nomad *nomad, struct nomad_call *call, struct error *error)
{
    struct response response = {.fd = -1, .limit = RESPONSE_MAX};
    json_t *answer = NULL;
    if (exchange(nomad, call, &response, error)) {
        /* Much of it is the nodes' own word, and one NUL must not hide them all. */
        json_replace_nuls(&response.text);
        answer = response.text.length
                     ? json_loads(buffer_text(&response.text), JSON_DECODE_ANY, NULL)
                     : json_null();
        if (!answer)
            error_set(error, "the answer to %.*s is not JSON; check that %s is Nomad",
                      (int)strcspn(call->path, "?"), call->path, nomad->address);
    }
    buffer_free(&response.text);
    return answer;
}

bool nomad_tell(struct nomad *nomad, struct nomad_call *call, struct error *error)
{
    AUTO_JSON json_t *answer = nomad_ask(nomad, call, error);
    return answer != NULL;
}

json_t *nomad_list(struct nomad *nomad, const struct nomad_call *call, struct error *error)
{
    AUTO_JSON json_t *all = json_array(), *tokens = json_object();
    char token[sizeof call->next_token] = "";
    size_t count = 0;
    do {
        struct nomad_call page = *call;
        nomad_parameter(&page, "per_page", PAGE_SIZE_TEXT);
        if (*token)
            nomad_parameter(&page, "next_token", token);
        AUTO_JSON json_t *items = nomad_ask(nomad, &page, error);
        if (!items)
            return NULL;
        json_object_set_new_nocheck(tokens, token, json_true());
        SET_TEXT(token, page.next_token);
        /* An empty page counts, or there could be no end of them. */
        if ((count += MAX(json_array_size(items), *token != '\0')) > LIST_MAX) {
            error_set(error, "the answer to %.*s has more than %d items; run `nomad system gc`",
                      (int)strcspn(call->path, "?"), call->path, LIST_MAX);
            return NULL;
        }
        if ((!json_is_null(items) && json_array_extend(all, items) < 0) ||
            (*token && json_object_get(tokens, token))) {
            error_set(error, "the answer to %.*s is not a list that ends; check that %s is Nomad",
                      (int)strcspn(call->path, "?"), call->path, nomad->address);
            return NULL;
        }
    } while (*token);
    return json_incref(all);
}

bool nomad_download(struct nomad *nomad, struct nomad_call *call, int fd, uint64_t limit,
                    struct error *error)
{
    struct response response = {.fd = fd, .limit = limit};
    bool stored = exchange(nomad, call, &response, error);
    buffer_free(&response.text);
    return stored;
}
