#include "api/ledger.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "api/scope.h"
#include "base/digest.h"
#include "base/home.h"

#define SUFFIX ".json"
#define TASKS_FOLDER "api/tasks"

static char own_scope[SCOPE_SIZE];

void ledger_set_scope(const char *scope)
{
    text_format(own_scope, sizeof own_scope, "%s", scope);
}

void ledger_remove_scope(void)
{
    char path[PATH_MAX];
    struct error ignored;
    AUTO_CLOSE int tasks =
        home_path(HOME_STATE, TASKS_FOLDER, path, &ignored) ? open_directory(AT_FDCWD, path) : -1;
    remove_tree(tasks, own_scope);
}

json_t *ledger_new_id(char letter)
{
    char prefix[1 + SCOPE_SIZE];
    text_format(prefix, sizeof prefix, "%c%s", letter, own_scope);
    return ledger_random_text(prefix, ID_RANDOM_BYTES);
}

json_t *ledger_random_text(const char *prefix, size_t bytes)
{
    uint8_t random[32];
    char hex[2 * sizeof random + 1];
    INVARIANT(bytes <= sizeof random);
    random_fill(random, bytes);
    text_hex(hex, random, bytes);
    return json_sprintf("%s%s", prefix, hex);
}

bool ledger_token_matches(const char *given, const char *token)
{
    const struct digest one = digest_of(given, strlen(given)),
                        other = digest_of(token, strlen(token));
    return *token && CRYPTO_memcmp(one.hex, other.hex, sizeof one.hex) == 0;
}

bool ledger_path(enum ledger ledger, const char *id, const char *suffix, char out[PATH_MAX],
                 struct error *error)
{
    char name[NAME_MAX], folder[NAME_MAX];
    if (id && (!*id || id[strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789")] ||
               !text_format(name, sizeof name, "%s%s", id, suffix)))
        return fail_as(ERROR_INVALID, error, "that is not an ID");
    text_format(folder, sizeof folder, "%s%s/%s", *own_scope ? TASKS_FOLDER "/" : "api", own_scope,
                ledger == LEDGER_SANDBOXES ? "sandboxes" : "templates");
    return home_directory(HOME_STATE, folder, out, error) &&
           (!id || path_join(out, out, name, error));
}

json_t *ledger_read(enum ledger ledger, const char *id)
{
    char path[PATH_MAX];
    struct error ignored;
    AUTO_JSON json_t *entry =
        ledger_path(ledger, id, SUFFIX, path, &ignored) ? json_load_file(path, 0, NULL) : NULL;
    return number_at(entry, "schema") == JSON_SCHEMA ? json_incref(entry) : NULL;
}

bool ledger_write(enum ledger ledger, json_t *entry, struct error *error)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};
    json_object_set_new(entry, "schema", json_integer(JSON_SCHEMA));
    json_serialise(entry, true, &text);
    return ledger_path(ledger, text_at(entry, "id"), SUFFIX, path, error) &&
           replace_file_durably(path, buffer_bytes(&text), text.length, 0600, error);
}

static void list_ids(enum ledger ledger, struct strings *ids)
{
    char path[PATH_MAX];
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    if (!ledger_path(ledger, NULL, NULL, path, &ignored) || !list_directory(AT_FDCWD, path, &names))
        return;
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], SUFFIX))
            strings_add_format(ids, "%.*s", (int)(strlen(names.items[i]) - strlen(SUFFIX)),
                               names.items[i]);
}

bool ledger_add(enum ledger ledger, json_t *entry, size_t limit, struct error *error)
{
    AUTO_STRINGS struct strings ids = {0};
    ledger_lock("", true);
    list_ids(ledger, &ids);
    bool is_added =
        ids.count < limit
            ? ledger_write(ledger, entry, error)
            : fail_as(ERROR_BUSY, error,
                      "there are %zu %s, which is the server's limit; remove one first", limit,
                      ledger == LEDGER_SANDBOXES ? "sandboxes, with the paused ones"
                                                 : "templates and snapshots");
    ledger_unlock("");
    return is_added;
}

void ledger_remove(enum ledger ledger, const char *id)
{
    char path[PATH_MAX];
    struct error ignored;
    if (ledger_path(ledger, id, SUFFIX, path, &ignored))
        unlink(path);
}

json_t *ledger_list(enum ledger ledger)
{
    AUTO_STRINGS struct strings ids = {0};
    json_t *entries = json_array();
    list_ids(ledger, &ids);
    for (size_t i = 0; i < ids.count; i++)
        json_array_append_new(entries, ledger_read(ledger, ids.items[i]));
    return entries;
}

/* Each ID has a byte of one file. That stays open, since closing it would drop every lock. */
static bool set_lock(const char *id, short type, int command)
{
    static int file = -1;
    static pid_t opener;
    char path[PATH_MAX];
    struct error ignored;
    if (opener != getpid() && home_directory(HOME_STATE, "api", path, &ignored) &&
        path_join(path, path, "locks", &ignored))
        file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    opener = getpid();
    struct digest digest = digest_of(id, strlen(id));
    digest.hex[14] = '\0';
    const struct flock byte = {
        .l_type = type, .l_start = (off_t)strtoull(digest.hex, NULL, 16), .l_len = 1};
    return fcntl(file, command, &byte) == 0;
}

bool ledger_lock(const char *id, bool waits)
{
    return set_lock(id, F_WRLCK, waits ? F_SETLKW : F_SETLK);
}

void ledger_unlock(const char *id)
{
    set_lock(id, F_UNLCK, F_SETLK);
}
