#include "unpacker/manifest.h"

#include "base/files.h"
#include "base/json.h"
#include "unpacker/flatten.h"
#include "unpacker/limits.h"

#define ARCHITECTURE "amd64"

bool manifest_is_present(const struct root_tree *files)
{
    const struct node *root = files->root;
    return (node_child(root, "manifest.json") || node_child(root, "oci-layout")) &&
           !node_child(root, "bin") && !node_child(root, "usr");
}

static bool find_file(struct root_tree *files, const char *path, struct extent *data,
                      struct error *error)
{
    struct node *node;
    if (!root_tree_find(files, path, &node, error) || !node || !S_ISREG(node->inode->mode))
        return fail(error, "it lacks its part '%.100s'; save the image again", path);
    *data = node->inode->data;
    return true;
}

static bool find_blob(struct root_tree *files, const json_t *descriptor, struct extent *data,
                      struct error *error)
{
    char path[200];
    const char *digest = text_at(descriptor, "digest");
    int length = (int)strcspn(digest, ":");
    text_format(path, sizeof path, "blobs/%.*s/%s", length, digest,
                digest + length + (digest[length] == ':'));
    const json_t *size = json_object_get(descriptor, "size");
    return find_file(files, path, data, error) &&
           (!size || (uint64_t)json_integer_value(size) == data->size ||
            fail(error, "its part %.80s does not have the size that is given; fetch it again",
                 digest));
}

/* Replaces `*out`. `digest` may be NULL. */
static bool parse(struct extent data, const char *digest, const char *title, json_t **out,
                  struct error *error)
{
    json_error_t why;
    if (data.size > DOCUMENT_MAX)
        return fail(error, "its %s is larger than %zu MiB; build the image again", title,
                    DOCUMENT_MAX / MIB);
    AUTO_FREE char *text = allocate(data.size, 1);
    if ((digest && !extent_verify(data, digest, error)) ||
        !extent_read(data, 0, text, data.size, error))
        return fail(error, "its %s: %s", title, error->text);
    json_decref(*out);
    *out = json_loadb(text, data.size, 0, &why);
    return *out || fail(error, "its %s is not JSON (%s); save the image again", title, why.text);
}

static bool parse_file(struct root_tree *files, const char *path, json_t **out, struct error *error)
{
    struct extent data;
    return find_file(files, path, &data, error) && parse(data, NULL, path, out, error);
}

static bool parse_blob(struct root_tree *files, const json_t *descriptor, const char *title,
                       json_t **out, struct error *error)
{
    struct extent data;
    return find_blob(files, descriptor, &data, error) &&
           parse(data, text_at(descriptor, "digest"), title, out, error);
}

/* An image that does not say is given the benefit of the doubt. */
static bool runs_here(const json_t *platform)
{
    const char *system = text_at(platform, "os"), *processor = text_at(platform, "architecture");
    return (!*system || text_equal(system, "linux")) &&
           (!*processor || text_equal(processor, ARCHITECTURE));
}

static bool is_configuration_type(const char *type)
{
    return !*type || text_ends_with(type, "image.config.v1+json") ||
           text_ends_with(type, "container.image.v1+json");
}

/* An index may hold signatures and bills of materials too, and types that are yet to come. */
static bool is_image(const json_t *descriptor)
{
    static const char *const types[] = {
        "", "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(text_at(descriptor, "mediaType"), types[i]))
            return is_configuration_type(text_at(descriptor, "artifactType"));
    return false;
}

/* A guest's processor may lack what amd64/v3 needs. */
static bool is_baseline(const json_t *image)
{
    const char *variant = text_at(json_object_get(image, "platform"), "variant");
    return !*variant || text_equal(variant, "v1");
}

static bool is_named(const json_t *image, const char *name)
{
    const json_t *notes = json_object_get(image, "annotations");
    const json_t *tags = json_object_get(image, "RepoTags");
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));
        if (tag && text_equal(tag, name))
            return true;
    }
    return text_equal(text_of(json_object_get(notes, "org.opencontainers.image.ref.name")), name) ||
           text_equal(text_of(json_object_get(notes, "io.containerd.image.name")), name);
}

/* Without a name the first that runs here will do, as the specification says of platforms. */
static json_t *choose_among(const json_t *images, const char *name, bool any_variant,
                            struct error *error)
{
    json_t *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(images); i++) {
        json_t *image = json_array_get(images, i);
        if (!is_image(image) || !runs_here(json_object_get(image, "platform")) ||
            !(any_variant || is_baseline(image)))
            continue;
        if (!name || is_named(image, name))
            return image;
        first = first ? first : image;
        count++;
    }
    if (count == 0)
        error_set(error, "it holds no image for linux/" ARCHITECTURE "; get one that is");
    if (count > 1)
        error_set(error, "it holds %zu images and none is tagged '%s'; use a tag as the name",
                  count, name);
    return count == 1 ? first : NULL;
}

/* Where the name is a tag, no image without it will do. */
static json_t *choose(const json_t *images, const char *name, struct error *error)
{
    AUTO_JSON json_t *tagged = json_array();
    for (size_t i = 0; name && i < json_array_size(images); i++)
        if (is_named(json_array_get(images, i), name))
            json_array_append(tagged, json_array_get(images, i));
    if (json_array_size(tagged))
        images = tagged;
    json_t *image = choose_among(images, name, false, error);
    return image ? image : choose_among(images, name, true, error);
}

/* Makes room for the layers, and gives each the digest that the configuration has for it. */
static bool expect_layers(struct manifest *manifest, const json_t *layers, struct error *error)
{
    const json_t *root = json_object_get(manifest->config, "rootfs");
    const json_t *ids = json_object_get(root, "diff_ids");
    size_t count = json_array_size(layers);
    if (!runs_here(manifest->config))
        return fail(error, "it is for %.20s/%.20s; get the image for linux/" ARCHITECTURE,
                    text_at(manifest->config, "os"), text_at(manifest->config, "architecture"));
    if (*text_at(root, "type") && !text_equal(text_at(root, "type"), "layers"))
        return fail(error, "its root is of the type '%.40s', not layers; is it a container image?",
                    text_at(root, "type"));
    if (count > LAYERS_MAX)
        return fail(error, "it has more than %d layers; squash some", LAYERS_MAX);
    if (count != json_array_size(ids))
        return fail(error,
                    "its manifest has %zu layers and its configuration %zu; is it a container "
                    "image?",
                    count, json_array_size(ids));
    manifest->layers = allocate(count, sizeof *manifest->layers);
    manifest->layer_count = count;
    for (size_t i = 0; i < count; i++)
        manifest->layers[i].diff_id = text_in(ids, i);
    return true;
}

static bool read_docker(struct root_tree *files, const char *name, struct manifest *manifest,
                        struct error *error)
{
    char digest[80];
    struct extent config;
    if (!parse_file(files, "manifest.json", &manifest->document, error))
        return false;
    const json_t *image = choose(manifest->document, name, error);
    if (!image)
        return false;
    /* The configuration is named by its digest: HEX.json, sha256:HEX or blobs/sha256/HEX. */
    const char *path = text_at(image, "Config"), *last = path_last(path);
    const char *colon = strchr(last, ':');
    text_format(digest, sizeof digest, "sha256:%.64s", colon ? colon + 1 : last);
    const json_t *layers = json_object_get(image, "Layers");
    if (!find_file(files, path, &config, error) ||
        !parse(config, digest, "configuration", &manifest->config, error) ||
        !expect_layers(manifest, layers, error))
        return false;
    for (size_t i = 0; i < manifest->layer_count; i++)
        if (!find_file(files, text_in(layers, i), &manifest->layers[i].blob, error))
            return false;
    return true;
}

static bool read_oci(struct root_tree *files, const char *name, struct manifest *manifest,
                     struct error *error)
{
    if (!parse_file(files, "index.json", &manifest->document, error))
        return false;
    for (int depth = 0; !json_object_get(manifest->document, "config"); depth++) {
        if (depth == INDEX_DEPTH_MAX)
            return fail(error, "its indexes lie more than %d deep; save the image again", depth);
        AUTO_JSON json_t *chosen = json_incref(
            choose(json_object_get(manifest->document, "manifests"), depth ? NULL : name, error));
        if (!chosen || !parse_blob(files, chosen, "manifest", &manifest->document, error))
            return false;
    }
    const json_t *layers = json_object_get(manifest->document, "layers");
    const char *type = text_at(manifest->document, "config.mediaType");
    if (!is_configuration_type(type))
        return fail(error, "it is an artifact of the type %.80s; get a container image", type);
    if (!parse_blob(files, json_object_get(manifest->document, "config"), "configuration",
                    &manifest->config, error) ||
        !expect_layers(manifest, layers, error))
        return false;
    for (size_t i = 0; i < manifest->layer_count; i++) {
        manifest->layers[i].digest = text_at(json_array_get(layers, i), "digest");
        if (!find_blob(files, json_array_get(layers, i), &manifest->layers[i].blob, error))
            return false;
    }
    return true;
}

/* Docker 25 writes both forms, and its index may name platforms that it did not save. */
bool manifest_read(struct root_tree *files, const char *name, struct manifest *manifest,
                   struct error *error)
{
    return node_child(files->root, "manifest.json") ? read_docker(files, name, manifest, error)
                                                    : read_oci(files, name, manifest, error);
}

static void add_setting(struct buffer *out, const char *tag, const char *value)
{
    buffer_append(out, tag, strlen(tag));
    buffer_append(out, value, strlen(value) + 1);
}

static void add_words(struct buffer *out, const char *tag, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++)
        add_setting(out, tag, text_in(words, i));
}

bool manifest_settings(const struct manifest *manifest, struct buffer *out, struct error *error)
{
    const json_t *config = json_object_get(manifest->config, "config");
    const json_t *env = json_object_get(config, "Env");
    const char *user = text_at(config, "User");
    buffer_append(out, user, strlen(user) + 1);
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *variable = json_string_value(json_array_get(env, i));
        if (variable && variable[0] != '=' && strchr(variable, '='))
            buffer_append(out, variable, strlen(variable) + 1);
    }
    add_words(out, SETTING_ENTRYPOINT, json_object_get(config, "Entrypoint"));
    add_words(out, SETTING_CMD, json_object_get(config, "Cmd"));
    if (*text_at(config, "WorkingDir"))
        add_setting(out, SETTING_WORKDIR, text_at(config, "WorkingDir"));
    return out->length <= SETTINGS_MAX ||
           fail(error, "its Env, User and command come to over %zu KiB; build it with less",
                SETTINGS_MAX / KIB);
}

void manifest_free(struct manifest *manifest)
{
    free(manifest->layers);
    json_decref(manifest->document);
    json_decref(manifest->config);
}
