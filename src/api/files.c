/* The data plane's /files. Contents are streamed both ways. */
#include <ctype.h>
#include <openssl/evp.h>
#include <strings.h>
#include <zlib.h>

#include "api/calls.h"
#include "api/form.h"

#define METADATA_HEADER "x-metadata-"

enum {
    DESCRIPTION_MAX = 128 * KIB, /* of one file, by the guest */
    DESCRIPTIONS_MAX = 16 * MIB,
    GZIP_WINDOW = 16 + MAX_WBITS
};

bool files_are_signed(const struct connection *connection, const json_t *entry)
{
    const json_t *query = connection->query;
    const char *expiry = text_at(query, "signature_expiration");
    bool reads = text_equal(connection->head.message.method, "GET");
    uint8_t digest[32];
    char signature[64] = "v1_";
    AUTO_JSON json_t *facts = json_sprintf("%s:%s:%s:%s%s%s", text_at(query, "path"),
                                           reads ? "read" : "write", text_at(query, "username"),
                                           text_at(entry, "token"), *expiry ? ":" : "", expiry);
    INVARIANT(
        EVP_Digest(text_of(facts), json_string_length(facts), digest, NULL, EVP_sha256(), NULL));
    EVP_EncodeBlock((uint8_t *)signature + strlen(signature), digest, sizeof digest);
    signature[strcspn(signature, "=")] = '\0';
    return connection->path.length == strlen("/files") &&
           memcmp(buffer_bytes(&connection->path), "/files", strlen("/files")) == 0 &&
           ledger_token_matches(text_at(query, "signature"), signature);
}

struct upload {
    struct request *request;
    bool is_gzipped, is_inflated;
    z_stream gzip;
    uint8_t compressed[64 * KIB];
    struct multipart form;
    struct buffer descriptions; /* the guest's, joined but never read */
};

static ssize_t read_inflated(struct upload *upload, void *bytes, size_t capacity)
{
    z_stream *gzip = &upload->gzip;
    gzip->next_out = bytes;
    gzip->avail_out = (uInt)capacity;
    while (gzip->avail_out == capacity) {
        if (gzip->avail_in == 0) {
            ssize_t count = request_read_some(upload->request->connection, upload->compressed,
                                              sizeof upload->compressed);
            if (count < 0 || (count == 0 && upload->is_inflated))
                return count;
            gzip->next_in = upload->compressed;
            gzip->avail_in = (uInt)count;
        }
        if (upload->is_inflated)
            inflateReset(gzip);
        int result = inflate(gzip, Z_NO_FLUSH);
        upload->is_inflated = result == Z_STREAM_END;
        if (result != Z_OK && result != Z_STREAM_END)
            return -1;
    }
    return (ssize_t)(capacity - gzip->avail_out);
}

static ssize_t read_body(void *context, void *bytes, size_t capacity)
{
    struct upload *upload = context;
    return upload->is_gzipped ? read_inflated(upload, bytes, capacity)
                              : request_read_some(upload->request->connection, bytes, capacity);
}

static ssize_t read_part(void *context, void *bytes, size_t capacity)
{
    return multipart_read(&((struct upload *)context)->form, bytes, capacity);
}

static void add_metadata(const struct connection *connection, struct strings *words)
{
    struct fields rest = connection->head.message.fields;
    for (struct field field; fields_next(&rest, &field);) {
        if (strncasecmp(field.name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;
        strings_add(words, field.name + strlen(METADATA_HEADER));
        for (char *letter = words->items[words->count - 1]; *letter; letter++)
            *letter = (char)tolower((uint8_t)*letter);
        strings_add(words, field.value);
    }
}

/* Answers the request if it fails. */
static bool take_description(struct upload *upload, int tunnel)
{
    struct request *request = upload->request;
    AUTO_BUFFER struct buffer record = {0};
    uint16_t status = call_await_status(request, tunnel);
    if (status != 200) {
        call_relay_body(request, tunnel, status, NULL);
        return false;
    }
    if (!call_next_record(request, tunnel, DESCRIPTION_MAX, &record) ||
        upload->descriptions.length > DESCRIPTIONS_MAX) {
        reply_error(request->connection, 413, "that is too many files for one request");
        return false;
    }
    buffer_append(&upload->descriptions, upload->descriptions.length ? "," : "[", 1);
    buffer_append(&upload->descriptions, buffer_text(&record), record.length);
    return true;
}

/* A guest that has failed stops reading, and has said why. */
static bool send_file(struct upload *upload, const char *path, form_source *read_some)
{
    static uint8_t bytes[CALL_RECORD_MAX];
    struct request *request = upload->request;
    AUTO_STRINGS struct strings words = {0};
    ssize_t count;
    if (!*path) {
        reply_error(request->connection, 400, "a file has no path");
        return false;
    }
    call_begin_words(request, "upload", text_at(request->connection->query, "username"), &words);
    strings_add(&words, path);
    add_metadata(request->connection, &words);
    AUTO_CLOSE int tunnel = call_open(request, &words);
    if (tunnel < 0)
        return false;
    do
        count = read_some(upload, bytes, sizeof bytes);
    while (count >= 0 && call_write_record(tunnel, bytes, (size_t)count) && count > 0);
    if (count < 0)
        reply_error(request->connection, 400, "the body is malformed, or cut short");
    return count >= 0 && take_description(upload, tunnel);
}

static bool send_parts(struct upload *upload, const char *path, const char *type)
{
    char rest[KIB];
    struct multipart *form = &upload->form;
    *form = (struct multipart){.read = read_body, .context = upload};
    int found = multipart_open(form, type) ? 1 : -1;
    while (found > 0 && (found = multipart_next(form)) > 0)
        if (text_equal(form->name, "file") &&
            !send_file(upload, *path ? path : form->file_name, read_part))
            return false;
    for (int tries = 0; found == 0 && tries < 2 && read_body(upload, rest, sizeof rest) > 0;)
        tries++;
    if (found < 0)
        reply_error(upload->request->connection, 400, "the form is malformed, or cut short");
    return found == 0;
}

static void take_upload_of_files(struct request *request, const char *path)
{
    struct connection *connection = request->connection;
    const char *type = request_header(connection, "content-type");
    const char *encoding = request_header(connection, "content-encoding");
    AUTO_FREE struct upload *upload = allocate(1, sizeof *upload);
    struct buffer *said = &upload->descriptions;
    upload->request = request;
    upload->is_gzipped = strcasecmp(encoding, "gzip") == 0;
    if (*encoding && !upload->is_gzipped && strcasecmp(encoding, "identity") != 0) {
        reply_error(connection, 415, "of the encodings, only gzip is taken");
        return;
    }
    if (inflateInit2(&upload->gzip, GZIP_WINDOW) != Z_OK)
        end_if_out_of_memory();
    if (strncasecmp(type, "multipart/", strlen("multipart/")) == 0
            ? send_parts(upload, path, type)
            : send_file(upload, path, read_body)) {
        buffer_append(said, said->length ? "]" : "[]", said->length ? 1 : 2);
        if (reply_begin(connection, 200, "application/json") &&
            reply_piece(connection, buffer_bytes(said), said->length))
            reply_piece(connection, NULL, 0);
    }
    inflateEnd(&upload->gzip);
    multipart_close(&upload->form);
    buffer_free(said);
}

void serve_files(struct request *request)
{
    struct connection *connection = request->connection;
    const char *method = connection->head.message.method,
               *path = text_at(connection->query, "path");
    const char *expiry = text_at(connection->query, "signature_expiration");
    AUTO_STRINGS struct strings words = {0};
    if (*expiry && strtol(expiry, NULL, 10) < time(NULL)) {
        reply_error(connection, 401, "signature is already expired");
    } else if (text_equal(method, "POST")) {
        take_upload_of_files(request, path);
    } else if (text_equal(method, "GET")) {
        call_begin_words(request, "download", text_at(connection->query, "username"), &words);
        strings_add(&words, path);
        call_relay(request, call_open(request, &words), "application/octet-stream");
    } else {
        reply_error(connection, 405, "/files takes GET and POST");
    }
}
