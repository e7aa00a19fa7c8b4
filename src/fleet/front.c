/* `serve --fleet`: finds and makes the tasks that hold the API's sandboxes. Its key comes from the
 * API's, its jobs' IDs have a tag that comes from that key, and a sandbox's ID has its
 * allocation's. So any front with the same API key finds the same sandboxes, and none needs to
 * store anything. */
#include <openssl/evp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/holdings.h"
#include "api/server.h"
#include "fleet/jobs.h"
#include "fleet/nodes.h"
#include "fleet/placement.h"
#include "fleet/request.h"
#include "remote/message.h"
#include "remote/tunnel.h"

#define KEY_SALT "bulkhead serve --fleet 1"

enum {
    KEY_ROUNDS = 600 * 1000, /* whoever may read jobs sees the pin, and can guess at the API key */
    TAG_LENGTH = 16,
    ATTEMPTS_MAX = 3,
    PLACEMENT_TIMEOUT_MS = 60 * 1000,
    ANSWER_TIMEOUT_MS = 20 * 1000,
    /* For so long a node that Nomad has given up may still get requests. */
    REMEMBERED_MS = 5000,
    RECHECK_TIMEOUT_MS = 1000,
    REMEMBERED_MAX = 8192,
};

/* All connections' processes share these, without a lock. */
struct remembered {
    char task[768];
    uint64_t checked_at;
    struct digest digest; /* of `task`, which shows a write that was torn */
};

struct fleet_front {
    struct front front;
    struct nomad *nomad;
    const json_t *settings;
    struct key key;
    char tag[TAG_LENGTH + 1];
    struct remembered *remembered;
    struct tunnel tunnel;
};

static struct fleet_front *self_of(struct front *front)
{
    return CONTAINER_OF(front, struct fleet_front, front);
}

static void take_key(struct front *front, const struct digest *api_key)
{
    struct fleet_front *self = self_of(front);
    char pin[PIN_SIZE];
    INVARIANT(PKCS5_PBKDF2_HMAC(api_key->hex, -1, (const uint8_t *)KEY_SALT, strlen(KEY_SALT),
                                KEY_ROUNDS, EVP_sha256(), KEY_SIZE, self->key.secret));
    key_pin(&self->key, pin);
    text_format(self->tag, sizeof self->tag, "%.*s", TAG_LENGTH, pin);
}

static struct remembered *slot_of(const struct fleet_front *self, const char *allocation)
{
    return &self->remembered[strtoul(allocation, NULL, 16) % REMEMBERED_MAX];
}

static void remember(const struct fleet_front *self, const json_t *task)
{
    struct remembered slot = {.checked_at = monotonic_ms()};
    json_dumpb(task, slot.task, sizeof slot.task - 1, JSON_COMPACT);
    slot.digest = digest_of(slot.task, sizeof slot.task);
    *slot_of(self, text_at(task, "allocation")) = slot;
}

static json_t *recall(const struct fleet_front *self, const char *allocation, uint64_t *age_ms)
{
    struct remembered slot = *slot_of(self, allocation);
    if (memcmp(digest_of(slot.task, sizeof slot.task).hex, slot.digest.hex, sizeof slot.digest) !=
        0)
        return NULL;
    AUTO_JSON json_t *task = json_loads(slot.task, 0, NULL);
    *age_ms = monotonic_ms() - slot.checked_at;
    return text_equal(text_at(task, "allocation"), allocation) ? json_incref(task) : NULL;
}

/* Fails with ERROR_NOT_FOUND or ERROR_LOST if Nomad says so. */
static json_t *read_living(const struct fleet_front *self, const char *id, uint64_t timeout_ms,
                           struct error *error)
{
    AUTO_JSON json_t *allocation = allocation_read(self->nomad, id, NULL, timeout_ms, error);
    bool is_ours = allocation && strstr(text_at(allocation, "JobID"), self->tag);
    if (!allocation && error->code != ERROR_NOT_FOUND)
        return NULL;
    if (is_ours && allocation_is_lost(allocation, error))
        error_prefix(error, "The sandbox is lost");
    else if (!is_ours || !allocation_is_alive(allocation))
        (void)fail_as(ERROR_NOT_FOUND, error, "The sandbox was not found");
    else
        return json_incref(allocation);
    return NULL;
}

static bool is_final(const struct error *error)
{
    return error->code == ERROR_NOT_FOUND || error->code == ERROR_LOST;
}

/* While Nomad's servers are away, what is remembered has to do. */
static json_t *locate(const struct fleet_front *self, const char *id, uint64_t remembered_ms,
                      struct error *error)
{
    uint64_t age_ms;
    AUTO_JSON json_t *task = recall(self, id, &age_ms);
    if (task && age_ms < remembered_ms)
        return json_incref(task);
    AUTO_JSON json_t *allocation = read_living(self, id, task ? RECHECK_TIMEOUT_MS : 0, error);
    if (!allocation && (!task || is_final(error)))
        return NULL;
    if (!task && !(task = allocation_task(self->nomad, allocation, error)))
        return NULL;
    remember(self, task);
    return json_incref(task);
}

static json_t *ask(struct fleet_front *self, const json_t *task, json_t *request,
                   struct error *error)
{
    tunnel_close(&self->tunnel);
    AUTO_JSON json_t *answer =
        tunnel_open(&self->tunnel, task, &self->key, request, ANSWER_TIMEOUT_MS, error);
    return answer && message_check(answer, error) ? json_incref(answer) : NULL;
}

static int open_task(struct front *front, const char *scope, struct error *error)
{
    struct fleet_front *self = self_of(front);
    char id[40];
    struct error fate;
    text_format(id, sizeof id, "%.8s-%.4s-%.4s-%.4s-%.12s", scope, scope + 8, scope + 12,
                scope + 16, scope + 20);
    AUTO_JSON json_t *task = locate(self, id, REMEMBERED_MS, error);
    if (!task)
        return -1;
    AUTO_JSON json_t *answer = ask(
        self, task,
        json_pack("{ss ss}", "verb", "http", "domain", text_at(self->settings, "domain")), error);
    if (answer)
        return self->tunnel.fd;
    /* A task that has just ended is gone a moment before Nomad hears of it. */
    for (uint64_t end = monotonic_ms() + 2 * (uint64_t)RECHECK_TIMEOUT_MS; monotonic_ms() < end;) {
        AUTO_JSON json_t *allocation = read_living(self, id, RECHECK_TIMEOUT_MS, &fate);
        if (!allocation && is_final(&fate)) {
            *error = fate;
            break;
        }
        usleep(RECHECK_TIMEOUT_MS / 10 * 1000);
    }
    return -1;
}

static void close_task(struct front *front)
{
    tunnel_close(&self_of(front)->tunnel);
}

static bool place(struct front *front, char scope[SCOPE_SIZE], struct error *error)
{
    struct fleet_front *self = self_of(front);
    AUTO_PLACEMENT struct job_placement placement = {.nomad = self->nomad,
                                                     .parent = text_at(self->settings, "job"),
                                                     .tag = self->tag,
                                                     .key = &self->key,
                                                     .wait_ms = PLACEMENT_TIMEOUT_MS,
                                                     .is_hasty = true};
    for (int attempt = 0; attempt < ATTEMPTS_MAX && placement_next(&placement, error); attempt++) {
        json_t *claim = json_copy(value_at(self->settings, "claim"));
        json_object_set_new(claim, "verb", json_string("serve"));
        AUTO_JSON json_t *answer = ask(self, placement.task, claim, error);
        if (answer) {
            remember(self, placement.task);
            scope_of_allocation(text_at(placement.task, "allocation"), scope);
            return true;
        }
        if (error->code == ERROR_INVALID)
            break;
    }
    return false;
}

/* A task that cannot be asked is left out, and the operator is told. */
static json_t *gather_holdings(struct front *front, struct error *error)
{
    struct fleet_front *self = self_of(front);
    char filter[128], scope[SCOPE_SIZE];
    const json_t *allocation;
    size_t index;
    text_format(filter, sizeof filter, "JobID contains \"%s\" and DesiredStatus == \"run\"",
                self->tag);
    AUTO_JSON json_t *allocations = allocations_alive(self->nomad, filter, error);
    json_t *all = allocations ? json_pack("{s[] s[]}", "sandboxes", "templates") : NULL;
    json_array_foreach (allocations, index, allocation) {
        const char *id = text_at(allocation, "ID");
        struct error why;
        AUTO_JSON json_t *task = locate(self, id, UINT64_MAX, &why);
        AUTO_JSON json_t *held =
            task ? ask(self, task, json_pack("{ss}", "verb", "holdings"), &why) : NULL;
        scope_of_allocation(id, scope);
        holdings_add(all, held, scope);
        if (!held && why.code != ERROR_NOT_RUNNING && !is_final(&why))
            say("a list leaves out the task %s: %s", id, why.text);
    }
    tunnel_close(&self->tunnel);
    return all;
}

int fleet_front(struct nomad *nomad, const json_t *settings, struct error *error)
{
    const char *job = text_at(settings, "job");
    const json_t *claim = value_at(settings, "claim"),
                 *patterns = value_at(claim, "image_patterns");
    struct fleet_front self = {.front = {take_key, place, open_task, close_task, gather_holdings},
                               .nomad = nomad,
                               .settings = settings,
                               .remembered =
                                   mmap(NULL, REMEMBERED_MAX * sizeof(struct remembered),
                                        PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    static struct server_settings server;
    server = (struct server_settings){
        .listen = text_at(settings, "listen"),
        .domain = text_at(settings, "domain"),
        .certificate = json_string_value(value_at(settings, "certificate")),
        .private_key = json_string_value(value_at(settings, "private_key")),
        .is_plain_anywhere = flag_at(settings, "is_plain_anywhere"),
        .max_connections = (uint32_t)number_at(settings, "max_connections"),
        .front = &self.front};
    for (size_t i = 0; i < json_array_size(patterns); i++)
        strings_add(&server.image_patterns, text_in(patterns, i));
    INVARIANT(self.remembered != MAP_FAILED);
    AUTO_JSON json_t *registered = job_read(nomad, job, NULL, error);
    if (!registered)
        error_prefix(error,
                     "cannot read the job '%s', which `nomad job run sandbox.nomad.hcl` "
                     "registers",
                     job);
    return registered &&
                   request_read_options(value_at(claim, "request"), &server.specification, error) &&
                   specification_complete(&server.specification, error) && api_serve(&server, error)
               ? 0
               : FLEET_FAILED;
}
