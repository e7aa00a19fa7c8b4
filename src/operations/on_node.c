#include "operations/on_node.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "remote/message.h"

#define KEY_FILE "key"

enum {
    /* A reader may have to boot, and a sandbox to write out its disk. */
    ANSWER_TIMEOUT_MS = 10 * 60 * 1000
};

bool on_node_enrol(struct sandbox_entry *entry, json_t *description, const struct key *key,
                   struct error *error)
{
    uint8_t random[8];
    char id[2 * sizeof random + 1], path[PATH_MAX];
    random_fill(random, sizeof random);
    text_hex(id, random, sizeof random);
    json_object_update_new(description,
                           json_pack("{ss ss ss sb si}", "id", id, "kind", KIND_ON_NODE, "created",
                                     format_now().text, "kept", false, "runs", 1));
    return registry_create(entry, description, error) &&
           path_join(path, entry->path, KEY_FILE, error) &&
           replace_file_durably(path, key->secret, sizeof key->secret, 0600, error);
}

static bool read_key(const struct sandbox_entry *entry, struct key *key, struct error *error)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer bytes = {0};
    if (!path_join(path, entry->path, KEY_FILE, error) || !read_file(path, KIB, &bytes, error))
        return false;
    if (bytes.length != sizeof key->secret)
        return fail_as(ERROR_DAMAGED, error, "%s is damaged", path);
    memcpy(key->secret, buffer_bytes(&bytes), sizeof key->secret);
    return true;
}

/* Only Nomad knows whether the task is gone for good, and only bulkhead-fleet speaks to Nomad. */
static void explain_silence(const struct sandbox_entry *entry, struct error *error)
{
    char program[PATH_MAX];
    struct error ignored;
    AUTO_BUFFER struct buffer output = {0};
    AUTO_CLOSE int task = memfd_create("task", MFD_CLOEXEC);
    const struct spawn spawn = {
        .argv = (const char *[]){program, "fate", "0", NULL}, .fds = &task, .fd_count = 1};
    const char *name = registry_name(entry->record);
    bool has_asked = json_dumpfd(value_at(entry->record, "task"), task, 0) == 0 &&
                     lseek(task, 0, SEEK_SET) == 0 &&
                     own_program("bulkhead-fleet", program, &ignored) &&
                     child_run(&spawn, &output, &ignored);
    AUTO_JSON json_t *fate = json_loads(buffer_text(&output), 0, NULL);
    if (*text_at(fate, "lost"))
        (void)fail_as(ERROR_LOST, error, "the sandbox %s is lost: %s; `bulkhead rm %s` forgets it",
                      name, text_at(fate, "lost"), name);
    else
        error_set(error, "%s: %s; %s", name, error->text,
                  has_asked
                      ? "Nomad still counts on that node, so try again"
                      : "with NOMAD_ADDR and NOMAD_TOKEN, Nomad would say whether it is lost");
}

/* Takes over `request`. Returns the answer, unless there is none or it is a refusal. */
static json_t *ask(const struct sandbox_entry *entry, struct tunnel *tunnel, json_t *request,
                   uint64_t extra_ms, struct error *error)
{
    AUTO_JSON json_t *owned = request;
    struct key key;
    if (!read_key(entry, &key, error))
        return NULL;
    AUTO_JSON json_t *answer = tunnel_open(tunnel, value_at(entry->record, "task"), &key,
                                           json_incref(owned), ANSWER_TIMEOUT_MS + extra_ms, error);
    if (answer && message_check(answer, error))
        return json_incref(answer);
    if (answer)
        error_prefix(error, "%s, on %s", registry_name(entry->record),
                     text_at(entry->record, "task.node"));
    else
        explain_silence(entry, error);
    return NULL;
}

static bool tell(const struct sandbox_entry *entry, json_t *request, uint64_t extra_ms,
                 struct error *error)
{
    AUTO_TUNNEL struct tunnel tunnel = {0};
    AUTO_JSON json_t *answer = ask(entry, &tunnel, request, extra_ms, error);
    return answer != NULL;
}

struct far_guest {
    struct session_peer peer;
    struct tunnel tunnel;
    bool has_greeted;
};

static int open_far_guest(struct session_peer *peer, struct session *session, struct error *error)
{
    (void)error;
    struct far_guest *guest = CONTAINER_OF(peer, struct far_guest, peer);
    if (guest->has_greeted)
        guest_skip_greeting(&session->guest);
    return take_fd(&guest->tunnel.fd);
}

static void close_far_guest(struct session_peer *peer, struct session *session)
{
    (void)session;
    tunnel_close(&CONTAINER_OF(peer, struct far_guest, peer)->tunnel);
}

/* Of the node's record, only what makes `apply` more careful: never a path or a limit. */
static void take_doubts(json_t *record, const json_t *answer)
{
    json_object_update_new(record,
                           json_pack("{sb sb sI}", "writes_may_be_missing",
                                     flag_at(answer, "writes_may_be_missing"), "base_in_doubt",
                                     flag_at(answer, "base_in_doubt"), "doubted_before",
                                     (json_int_t)number_at(answer, "doubted_before")));
}

static bool converse(const struct sandbox_entry *entry, json_t *request, struct session_plan *plan,
                     struct outcome *outcome, struct error *error)
{
    struct far_guest guest = {.peer = {open_far_guest, NULL, close_far_guest}};
    AUTO_JSON json_t *answer = ask(entry, &guest.tunnel, request, 0, error);
    if (!answer) {
        tunnel_close(&guest.tunnel);
        return false;
    }
    take_doubts(entry->record, answer);
    guest.has_greeted = flag_at(answer, "has_greeted");
    plan->job.has_layer = flag_at(answer, "has_layer");
    session_run(plan, &guest.peer, outcome);
    return true;
}

bool on_node_run_job(struct sandbox_entry *entry, struct session_plan *plan,
                     struct outcome *outcome, struct error *error)
{
    return converse(entry, json_pack("{ss sb}", "verb", "job", "only_reads", plan->only_reads),
                    plan, outcome, error);
}

int on_node_print_logs(const struct sandbox_entry *entry, bool follows)
{
    struct session_plan plan = {.job.kind = JOB_EXEC};
    struct outcome outcome = {0};
    struct error error;
    if (!converse(entry, json_pack("{ss sb}", "verb", "logs", "follows", follows), &plan, &outcome,
                  &error))
        outcome_refuse(&outcome, &error);
    return outcome_exit_status(&outcome);
}

bool on_node_start(const struct sandbox_entry *entry, const struct strings *command,
                   struct error *error)
{
    AUTO_JSON json_t *words = json_array();
    for (size_t i = 0; i < command->count; i++)
        if (json_array_append_new(words, json_string(command->items[i])) < 0)
            return fail(error, "'%.60s' is not UTF-8, and a node takes only text",
                        command->items[i]);
    return tell(entry, json_pack("{ss sO}", "verb", "start", "command", words), 0, error);
}

bool on_node_stop(const struct sandbox_entry *entry, uint64_t grace_ms, struct error *error)
{
    return tell(entry, json_pack("{ss sI}", "verb", "stop", "grace_ms", (json_int_t)grace_ms),
                grace_ms, error);
}

bool on_node_remove(const struct sandbox_entry *entry, bool force, struct error *error)
{
    if (tell(entry, json_pack("{ss sb}", "verb", "remove", "force", force), 0, error) ||
        error->code == ERROR_LOST)
        return true;
    if (!force || error->code == ERROR_QUARANTINED)
        return false;
    say("%s; it is forgotten here, and stays there until `nomad job stop %s`", error->text,
        text_at(entry->record, "task.job"));
    return true;
}
