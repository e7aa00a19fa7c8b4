#include "init/trust.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/ca_bundles.h"
#include "base/files.h"
#include "init/java_store.h"
#include "init/nss_store.h"
#include "init/workspace.h"
#include "wire/guest_message.h"

#define OWN_DIRECTORY "/etc/bulkhead"
#define OWN_CERTIFICATE OWN_DIRECTORY "/ca.pem"
#define OWN_JAVA_STORE OWN_DIRECTORY "/truststore.jks"
#define OWN_NSS_DIRECTORY OWN_DIRECTORY "/nssdb"
#define OWN_NSS_STORE OWN_NSS_DIRECTORY "/cert9.db"
#define ANCHOR "bulkhead-sandbox"
#define SUDO_SETTINGS "/etc/sudoers.d/" ANCHOR
#define LINKS_DIRECTORY "/etc/ssl/certs"
#define FEDORA_DEFAULT_FILE "/etc/pki/tls/cert.pem"
/* The detour tells our link from one that the image has brought. */
#define DEFAULT_FILE_TARGET OWN_DIRECTORY "/../.." FEDORA_CA_BUNDLE
#define JAVA_OPTION "-Djavax.net.ssl.trustStore="
#define BUNDLE_MAX (16 * MIB)

/* So that it is still there when the distribution's tool has built a bundle anew. Each is written
 * if the directory before it exists. */
static const char *const anchors[][2] = {
    {"/", "/usr/local/share/ca-certificates/" ANCHOR ".crt"},
    {"/etc/pki", "/etc/pki/ca-trust/source/anchors/" ANCHOR ".crt"},
    {"/etc/pki/trust", "/etc/pki/trust/anchors/" ANCHOR ".crt"},
    {"/etc/ca-certificates/trust-source",
     "/etc/ca-certificates/trust-source/anchors/" ANCHOR ".crt"}};
/* Each names a whole bundle, for a program that would otherwise use one of its own. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE",      "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE", "PIP_CERT",          "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",  "HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"};
/* Each names authorities to add. */
static const char *const extra_variables[] = {"NODE_EXTRA_CA_CERTS", "DENO_CERT"};

/* In a user's list of NSS modules, it opens our database beside their own, which stays untouched.
 */
static const char nss_module[] = "\nlibrary=libsoftokn3.so\nname=Bulkhead\n"
                                 "parameters=configdir='sql:" OWN_NSS_DIRECTORY "' "
                                 "tokenDescription='Bulkhead' flags=readOnly,noKeyDB,noModDB\n\n";
static const char *const jdk_shelves[] = {"/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java",
                                          "/opt/java"};

static struct strings amended, directories_made;

static const char *value_of(const struct strings *env, const char *name)
{
    for (size_t i = 0; i < env->count; i++)
        if (text_starts_with(env->items[i], name) && env->items[i][strlen(name)] == '=')
            return env->items[i] + strlen(name) + 1;
    return NULL;
}

static void make_parents(const char *path)
{
    char directory[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        text_format(directory, sizeof directory, "%.*s", (int)(slash - path), path);
        if (mkdir(directory, 0755) == 0)
            strings_add(&directories_made, directory);
    }
}

static bool put_file(const char *path, const void *bytes, size_t length, struct error *error)
{
    make_parents(path);
    unlink(path);
    return write_file(path, bytes, length, 0644, error);
}

/* In place, since several names may lead to one bundle. */
static bool rewrite(const char *path, const struct buffer *contents)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd >= 0 && write_all(fd, buffer_bytes(contents), contents->length);
}

static bool read_regular(const char *path, struct buffer *out)
{
    struct stat status;
    struct error ignored;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           read_file(path, BUNDLE_MAX, out, &ignored);
}

/* False if there is no such bundle. */
static bool amend(const char *path, const char *pem)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_regular(path, &contents))
        return false;
    if (strstr(buffer_text(&contents), pem))
        return true;
    if (contents.length && buffer_bytes(&contents)[contents.length - 1] != '\n')
        buffer_append(&contents, "\n", 1);
    buffer_append(&contents, pem, strlen(pem));
    strings_add(&amended, path);
    return rewrite(path, &contents);
}

static void take_out(const char *path, const char *pem)
{
    AUTO_BUFFER struct buffer contents = {0};
    char *found = read_regular(path, &contents) ? strstr(buffer_text(&contents), pem) : NULL;
    if (!found)
        return;
    contents.length -= strlen(pem);
    memmove(found, found + strlen(pem),
            contents.length - (size_t)(found - (char *)buffer_bytes(&contents)));
    if (contents.length)
        rewrite(path, &contents);
    else
        unlink(path);
}

/* What update-ca-certificates has made of the anchor. */
static void remove_links(void)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int directory = open(LINKS_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || !list_directory(directory, ".", &names))
        return;
    for (size_t i = 0; i < names.count; i++) {
        char target[PATH_MAX] = "";
        if (readlinkat(directory, names.items[i], target, sizeof target - 1) > 0 &&
            strstr(target, ANCHOR "."))
            unlinkat(directory, names.items[i], 0);
    }
}

/* Without this file Fedora's OpenSSL looks up authorities by the hashes of their names, and would
 * miss ours wherever the environment is cleared, as under sudo. */
static void add_default_file(void)
{
    if (path_exists(FEDORA_CA_BUNDLE))
        (void)!symlink(DEFAULT_FILE_TARGET, FEDORA_DEFAULT_FILE);
}

static void remove_link_to(const char *path, const char *target)
{
    char found[PATH_MAX] = "";
    if (readlink(path, found, sizeof found - 1) > 0 && text_equal(found, target))
        unlink(path);
}

/* Where each JDK looks for a store of the site's, which it then prefers to its own. */
static void list_site_stores(const struct strings *env, struct strings *paths)
{
    AUTO_STRINGS struct strings homes = {0};
    if (value_of(env, "JAVA_HOME"))
        strings_add(&homes, value_of(env, "JAVA_HOME"));
    for (size_t i = 0; i < COUNT_OF(jdk_shelves); i++) {
        AUTO_STRINGS struct strings names = {0};
        if (!list_directory(AT_FDCWD, jdk_shelves[i], &names))
            continue;
        for (size_t j = 0; j < names.count; j++)
            strings_add_format(&homes, "%s/%s", jdk_shelves[i], names.items[j]);
    }
    for (size_t i = 0; i < homes.count; i++) {
        if (homes.items[i][0] != '/' || path_within(homes.items[i], WORKSPACE))
            continue;
        strings_add_format(paths, "%s/lib/security/jssecacerts", homes.items[i]);
        strings_add_format(paths, "%s/jre/lib/security/jssecacerts", homes.items[i]);
    }
}

static void remove_site_stores(const struct strings *env)
{
    AUTO_STRINGS struct strings paths = {0};
    list_site_stores(env, &paths);
    for (size_t i = 0; i < paths.count; i++)
        remove_link_to(paths.items[i], OWN_JAVA_STORE);
}

void trust_withdraw(const struct strings *env)
{
    AUTO_BUFFER struct buffer pem = {0};
    if (!read_regular(OWN_CERTIFICATE, &pem) || pem.length == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(ca_bundles); i++)
        take_out(ca_bundles[i], buffer_text(&pem));
    for (size_t i = 0; i < amended.count; i++) {
        take_out(amended.items[i], buffer_text(&pem));
        take_out(amended.items[i], nss_module);
    }
    for (size_t i = 0; i < COUNT_OF(anchors); i++)
        unlink(anchors[i][1]);
    remove_link_to(FEDORA_DEFAULT_FILE, DEFAULT_FILE_TARGET);
    remove_site_stores(env);
    remove_links();
    unlink(SUDO_SETTINGS);
    unlink(OWN_NSS_STORE);
    unlink(OWN_JAVA_STORE);
    unlink(OWN_CERTIFICATE);
    for (size_t i = directories_made.count; i > 0; i--)
        rmdir(directories_made.items[i - 1]);
    strings_free(&directories_made);
    strings_free(&amended);
}

/* A file that the image or the user has named keeps its place, and gains the certificate. */
static void point(struct strings *env, const char *variable, const char *path, const char *pem)
{
    const char *own = value_of(env, variable);
    char assignment[PATH_MAX];
    text_format(assignment, sizeof assignment, "%s=%s", variable, path);
    if (!own || !*own)
        env_set(env, assignment);
    else if (!text_equal(own, path) && !path_within(own, WORKSPACE))
        amend(own, pem);
}

static bool install_for_java(const char *bundle, struct strings *env, struct error *error)
{
    AUTO_BUFFER struct buffer contents = {0}, made = {0};
    AUTO_STRINGS struct strings texts = {0}, sites = {0};
    struct java_store store = {0};
    const char *home = value_of(env, "JAVA_HOME"), *options = value_of(env, "JAVA_TOOL_OPTIONS");
    strings_add_format(&texts, "%s/lib/security/cacerts", home ? home : "/nowhere");
    strings_add_format(&texts, "%s/jre/lib/security/cacerts", home ? home : "/nowhere");
    strings_add(&texts, "/etc/ssl/certs/java/cacerts");
    for (size_t i = 0; i < texts.count && !read_regular(texts.items[i], &contents);)
        i++;
    java_store_add_store(&store, &contents);
    buffer_free(&contents);
    /* Every entry costs each JVM time, so the bundle is only for where Java has none of its own. */
    if (read_regular(store.count ? OWN_CERTIFICATE : bundle, &contents))
        java_store_add_pem(&store, buffer_text(&contents));
    java_store_finish(&store, &made);
    strings_add_format(&texts, "JAVA_TOOL_OPTIONS=" JAVA_OPTION OWN_JAVA_STORE "%s%s",
                       options ? " " : "", options ? options : "");
    if (!options || !strstr(options, JAVA_OPTION))
        env_set(env, texts.items[texts.count - 1]);
    list_site_stores(env, &sites);
    for (size_t i = 0; i < sites.count; i++)
        (void)!symlink(OWN_JAVA_STORE, sites.items[i]);
    return put_file(OWN_JAVA_STORE, buffer_bytes(&made), made.length, error);
}

static void keep_under_sudo(struct buffer *settings, const char *variable, const char *value)
{
    char line[PATH_MAX];
    text_format(line, sizeof line, "Defaults env_keep += \"%s=%s\"\n", variable, value);
    buffer_append(settings, line, strlen(line));
}

/* Each is kept only with our value, so a user whom the image allows a few commands gains nothing.
 */
static bool install_for_sudo(const char *bundle, struct error *error)
{
    AUTO_BUFFER struct buffer settings = {0};
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        keep_under_sudo(&settings, bundle_variables[i], bundle);
    for (size_t i = 0; i < COUNT_OF(extra_variables); i++)
        keep_under_sudo(&settings, extra_variables[i], OWN_CERTIFICATE);
    keep_under_sudo(&settings, "JAVA_TOOL_OPTIONS", JAVA_OPTION OWN_JAVA_STORE);
    if (!put_file(SUDO_SETTINGS, buffer_bytes(&settings), settings.length, error))
        return false;
    chmod(SUDO_SETTINGS, 0440);
    return true;
}

/* Chromium takes ~/.pki if that exists, so making it would hide a database in the newer place. */
static void add_nss_module(const char *home, uid_t user, gid_t group)
{
    char newer[PATH_MAX], path[PATH_MAX];
    struct error ignored;
    text_format(newer, sizeof newer, "%s/.local/share/pki/nssdb", home);
    text_format(path, sizeof path, "%s/.pki/nssdb", home);
    bool takes_newer = !path_exists(path) && path_exists(newer);
    text_format(path, sizeof path, "%s/%s/nssdb/pkcs11.txt", home,
                takes_newer ? ".local/share/pki" : ".pki");
    if (home[0] != '/' || path_within(home, WORKSPACE) || !path_exists(home) ||
        amend(path, nss_module))
        return;
    size_t first_made = directories_made.count;
    if (!put_file(path, nss_module, strlen(nss_module), &ignored))
        return;
    strings_add(&amended, path);
    (void)!lchown(path, user, group);
    for (size_t i = first_made; i < directories_made.count; i++)
        (void)!lchown(directories_made.items[i], user, group);
}

void trust_extend_to(const struct account *account, const struct strings *env)
{
    const char *home = value_of(env, "HOME");
    if (path_exists(OWN_NSS_STORE))
        add_nss_module(home ? home : account->home, account->user, account->groups[0]);
}

/* Root's is for sudo, and for the setup. */
static bool install_for_nss(const char *pem, struct error *error)
{
    AUTO_BUFFER struct buffer store = {0};
    if (!nss_store_make(pem, &store))
        return true;
    add_nss_module("/root", 0, 0);
    return put_file(OWN_NSS_STORE, buffer_bytes(&store), store.length, error);
}

static bool install(const char *pem, struct strings *env, struct error *error)
{
    const char *bundle = NULL;
    if (!put_file(OWN_CERTIFICATE, pem, strlen(pem), error))
        return false;
    for (size_t i = 0; i < COUNT_OF(ca_bundles); i++)
        if (amend(ca_bundles[i], pem) && !bundle)
            bundle = ca_bundles[i];
    if (!bundle && !put_file(bundle = ca_bundles[0], pem, strlen(pem), error))
        return false;
    for (size_t i = 0; i < COUNT_OF(anchors); i++)
        if (path_exists(anchors[i][0]) && !put_file(anchors[i][1], pem, strlen(pem), error))
            return false;
    add_default_file();
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        point(env, bundle_variables[i], bundle, pem);
    for (size_t i = 0; i < COUNT_OF(extra_variables); i++)
        point(env, extra_variables[i], OWN_CERTIFICATE, pem);
    return install_for_java(bundle, env, error) && install_for_sudo(bundle, error) &&
           install_for_nss(pem, error);
}

bool trust_install(const char *ca_pem, struct strings *env, struct error *error)
{
    AUTO_BUFFER struct buffer earlier = {0};
    ca_pem = ca_pem ? ca_pem : "";
    if (read_regular(OWN_CERTIFICATE, &earlier) && !text_equal(buffer_text(&earlier), ca_pem))
        trust_withdraw(env);
    return !*ca_pem || install(ca_pem, env, error) ||
           fail(error, "cannot make the sandbox trust its certificate authority: %s", error->text);
}
