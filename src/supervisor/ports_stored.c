/* operations/specification.h has the file's format. It is edited and not written anew, since what
 * `start` was given holds for one run only. */
#include "supervisor/ports.h"

#define ENTRY_PREFIX "publish="

/* Leaves `out` empty if the sandbox has none. */
static bool read_specification(const struct sandbox_entry *entry, char path[PATH_MAX],
                               struct buffer *out, struct error *error)
{
    if (!may_exist(entry->directory, SPECIFICATION_FILE))
        return true;
    if (!path_join(path, entry->path, SPECIFICATION_FILE, error) ||
        !read_file(path, SPECIFICATION_SIZE_MAX, out, error))
        return false;
    return (text_starts_with(buffer_text(out), SPECIFICATION_HEADING) &&
            buffer_bytes(out)[out->length - 1] == '\0') ||
           fail_as(ERROR_DAMAGED, error, "%s is damaged, or from a newer Bulkhead", path);
}

static void list_entries(struct buffer *specification, struct strings *entries)
{
    const char *text = buffer_text(specification);
    for (size_t at = strlen(SPECIFICATION_HEADING); at < specification->length;
         at += strlen(text + at) + 1)
        strings_add(entries, text + at);
}

bool published_ports_load(struct published_ports *ports, const struct sandbox_entry *entry,
                          struct error *error)
{
    AUTO_BUFFER struct buffer specification = {0};
    AUTO_STRINGS struct strings entries = {0};
    char path[PATH_MAX];
    const json_t *recorded = value_at(entry->record, "ports");
    if (!read_specification(entry, path, &specification, error))
        return false;
    list_entries(&specification, &entries);
    for (size_t i = 0; specification.length == 0 && i < json_array_size(recorded); i++)
        strings_add_format(&entries, ENTRY_PREFIX "%s", text_in(recorded, i));
    ports->count = 0;
    for (size_t i = 0; i < entries.count; i++)
        if (text_starts_with(entries.items[i], ENTRY_PREFIX) &&
            !published_ports_add(ports, entries.items[i] + strlen(ENTRY_PREFIX), error))
            return false;
    return true;
}

void published_ports_rewrite(const struct published_ports *ports, struct buffer *specification)
{
    AUTO_STRINGS struct strings entries = {0};
    AUTO_JSON json_t *texts = published_ports_json(ports);
    if (specification->length == 0)
        return;
    list_entries(specification, &entries);
    specification->length = strlen(SPECIFICATION_HEADING);
    for (size_t i = 0; i < entries.count; i++)
        if (!text_starts_with(entries.items[i], ENTRY_PREFIX))
            buffer_append(specification, entries.items[i], strlen(entries.items[i]) + 1);
    for (size_t i = 0; i < ports->count; i++) {
        buffer_append(specification, ENTRY_PREFIX, strlen(ENTRY_PREFIX));
        buffer_append(specification, text_in(texts, i), strlen(text_in(texts, i)) + 1);
    }
}

/* Whichever of the two files published_ports_load() reads decides whether it has happened. */
bool published_ports_store(const struct published_ports *ports, struct sandbox_entry *entry,
                           struct error *error)
{
    AUTO_BUFFER struct buffer specification = {0};
    AUTO_JSON json_t *record = json_copy(entry->record);
    char path[PATH_MAX];
    if (!read_specification(entry, path, &specification, error))
        return false;
    published_ports_rewrite(ports, &specification);
    if (specification.length > 0 && !replace_file_durably(path, buffer_bytes(&specification),
                                                          specification.length, 0600, error))
        return false;
    json_object_set_new(record, "ports", published_ports_json(ports));
    if (!record_write(entry->path, record, error) && specification.length == 0)
        return false;
    json_object_set(entry->record, "ports", value_at(record, "ports"));
    return true;
}
