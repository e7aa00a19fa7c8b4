/* updateinfo.xml, in which an RPM repository lists its errata: Amazon's, Oracle's, Rocky's,
 * Fedora's and others. It can be large, so Expat hands it over one update at a time. */
#include <expat.h>

#include "audit/advisories/import.h"
#include "audit/kernel/build.h"

#if XML_MAJOR_VERSION == 2 && XML_MINOR_VERSION < 9
#define XML_GetCurrentLineNumber64 XML_GetCurrentLineNumber
#endif

enum {
    DEPTH_MAX = 32,
    UPDATE_DEPTH = 2,
    FIELD_MAX = 128
};

struct update {
    char id[FIELD_MAX], severity[FIELD_MAX];
    struct date date;
    bool retracted;
    json_t *cves;     /* as keys */
    json_t *packages; /* [name, version], of those whose name begins with "kernel" */
};

struct update_reader {
    struct import *import;
    struct error *error;
    XML_Parser parser;
    size_t depth;
    char *field; /* of `update`, while its element is open */
    struct update update;
    bool failed;
};

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (text_equal(attributes[0], name))
            return attributes[1];
    return "";
}

/* RHEL and its rebuilds number their kernels alike, so only the advisory's name tells whose. */
static const char *publisher_of(const char *id)
{
    static const char *const publishers[][2] = {
        {"RH", "rhel"}, {"RL", "rocky"}, {"EL", "ol"}, {"AL", "almalinux"}, {"CE", "centos"}};
    for (size_t i = 0; i < COUNT_OF(publishers); i++)
        if (text_starts_with(id, publishers[i][0]))
            return publishers[i][1];
    return strcasestr(id, "SUSE") ? "suse" : "";
}

/* One advisory stands in several repositories, each with a release of its own. */
static bool keep_fix(struct update_reader *reader, const struct build *build, const char *version)
{
    struct update *update = &reader->update;
    char document[FIELD_MAX + sizeof build->release + sizeof build->package + 8];
    const char *cve;
    const json_t *unused;
    text_format(document, sizeof document, "%s (%s %s)", update->id, build->package,
                build->release);
    AUTO_JSON json_t *record =
        record_new(reader->import, "", build->vendor, document, update->date.text);
    /* A retracted update is kept empty, so that it replaces what it once said. */
    if (!update->retracted) {
        put_text(record_add_statement(record, build->release, build->package, "fixed", version),
                 "advisory", update->id);
        record_add_severity(record, build->vendor, text_trim(update->severity), NULL);
    }
    json_object_foreach (update->cves, cve, unused) {
        put_text(record, "cve", cve);
        if (!record_keep(reader->import, record, reader->error))
            return false;
    }
    return true;
}

static bool keep_update(struct update_reader *reader)
{
    AUTO_JSON json_t *seen = json_object();
    const char *publisher = publisher_of(text_trim(reader->update.id));
    size_t index;
    const json_t *package;
    json_array_foreach (reader->update.packages, index, package) {
        struct build build;
        char key[sizeof build.package + sizeof build.version];
        const char *version = text_in(package, 1);
        if (!build_from_rpm(publisher, text_in(package, 0), version, &build))
            continue;
        text_format(key, sizeof key, "%s %s", build.package, build.version);
        if (!json_object_get(seen, key) && !keep_fix(reader, &build, version))
            return false;
        json_object_set_new(seen, key, json_true());
    }
    return true;
}

/* Fedora refers to bugs, whose titles begin with their CVEs. */
static void read_reference(struct update *update, const char **attributes)
{
    const char *type = attribute(attributes, "type");
    AUTO_FREE char *words =
        copy_string(attribute(attributes, text_equal(type, "cve") ? "id" : "title"));
    char *rest = words;
    if (!text_equal(type, "cve") && !text_equal(type, "bugzilla"))
        return;
    for (const char *word; (word = strsep(&rest, " ,")) && (!*word || is_cve_id(word));)
        if (*word)
            json_object_set_new(update->cves, word, json_true());
}

static void read_date(struct update *update, const char *text)
{
    uint64_t seconds;
    struct date date = text_to_number(text, strlen(text), UINT32_MAX, &seconds)
                           ? date_of((time_t)seconds)
                           : date_from_timestamp(text);
    if (strcmp(date.text, update->date.text) > 0)
        update->date = date;
}

static void read_package(struct update *update, const char **attributes)
{
    const char *name = attribute(attributes, "name");
    if (!text_starts_with(name, "kernel"))
        return;
    json_t *package = json_array();
    add_format(package, "%s", name);
    add_format(package, "%s-%s", attribute(attributes, "version"),
               attribute(attributes, "release"));
    json_array_append_new(update->packages, package);
}

static void begin_update(struct update *update, const char **attributes)
{
    json_object_clear(update->cves);
    json_array_clear(update->packages);
    *update =
        (struct update){.cves = update->cves,
                        .packages = update->packages,
                        .retracted = text_equal(attribute(attributes, "status"), "retracted")};
}

/* Expat may still make a call or two after this. */
static void stop(struct update_reader *reader, const char *cause)
{
    if (cause)
        error_set(reader->error, "%s", cause);
    reader->failed = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct update_reader *reader = context;
    struct update *update = &reader->update;
    reader->field = NULL;
    if (++reader->depth > DEPTH_MAX)
        stop(reader, "its elements are nested more than 32 deep; give an updateinfo.xml");
    else if (reader->depth == 1 && !text_equal(name, "updates"))
        stop(reader, "it is XML, but does not begin with <updates>; give an updateinfo.xml");
    else if (reader->depth == UPDATE_DEPTH)
        begin_update(update, attributes);
    else if (reader->depth == UPDATE_DEPTH + 1 && text_equal(name, "id"))
        reader->field = update->id;
    else if (text_equal(name, "severity"))
        reader->field = update->severity;
    else if (text_equal(name, "issued") || text_equal(name, "updated"))
        read_date(update, attribute(attributes, "date"));
    else if (text_equal(name, "reference"))
        read_reference(update, attributes);
    else if (text_equal(name, "package"))
        read_package(update, attributes);
}

static void on_text(void *context, const char *text, int length)
{
    struct update_reader *reader = context;
    if (!reader->field)
        return;
    size_t used = strlen(reader->field);
    /* In ASCII, so that a field that is cut short does not end inside a character. */
    for (int i = 0; i < length && used < FIELD_MAX - 1; i++)
        reader->field[used++] = (char)((unsigned char)text[i] < 0x80 ? text[i] : '?');
}

static void on_end(void *context, const char *name)
{
    struct update_reader *reader = context;
    reader->field = NULL;
    if (reader->depth-- == UPDATE_DEPTH && text_equal(name, "update") && !reader->failed &&
        !keep_update(reader))
        stop(reader, NULL);
}

/* It is where entities are declared, with which a small file could grow without bound. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name;
    (void)system;
    (void)public;
    if (has_subset)
        stop(context, "it declares entities, which no updateinfo.xml does; fetch it again");
}

bool read_updateinfo(struct import *import, const struct buffer *text, struct error *error)
{
    AUTO_JSON json_t *cves = json_object();
    AUTO_JSON json_t *packages = json_array();
    XML_Parser parser = XML_ParserCreate(NULL);
    struct update_reader reader = {.import = import,
                                   .error = error,
                                   .parser = parser,
                                   .update = {.cves = cves, .packages = packages}};
    INVARIANT(parser);
    XML_SetUserData(parser, &reader);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    /* In pieces, since Expat copies what it is given. */
    bool whole = true;
    for (size_t at = 0; whole && at < text->length; at += MIB)
        whole =
            XML_Parse(parser, (const char *)buffer_bytes(text) + at,
                      (int)MIN(MIB, text->length - at), at + MIB >= text->length) == XML_STATUS_OK;
    if (!whole && !reader.failed)
        error_set(error, "not valid XML at line %ju: %s; fetch it again",
                  (uintmax_t)XML_GetCurrentLineNumber64(parser),
                  XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    return whole;
}
