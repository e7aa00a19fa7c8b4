/* Network namespaces: their links, and what in them handles passing packets. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/exposure/netlink.h"
#include "audit/exposure/survey.h"

struct visit {
    struct survey *survey;
    int fd; /* the namespace to enter, or -1 for our own */
    json_t *space;
    long wanted_id;
    char found[PATH_MAX];
};

/* `net` is the namespace's /proc/net. */
static void read_hooks(const struct tree *tree, const char *net, json_t *space)
{
    AUTO_FREE char *queues = tree_text(tree, "%s/netfilter/nfnetlink_queue", net);
    bool tracking = tree_number(tree, "proc/sys/net/netfilter/nf_conntrack_count") >= 0 ||
                    tree_mode(tree, "sys/module/nf_defrag_ipv4");
    bool on_bridges = tree_number(tree, "proc/sys/net/bridge/bridge-nf-call-iptables") == 1 ||
                      tree_mode(tree, "sys/module/nf_conntrack_bridge");
    bool forwarding = tree_number(tree, "proc/sys/net/ipv4/ip_forward") == 1 ||
                      tree_number(tree, "proc/sys/net/ipv6/conf/all/forwarding") == 1;
    json_object_update_new(space, json_pack("{sb sb sb sb}", "forwarding", forwarding, "tracking",
                                            tracking, "bridge_filter", on_bridges, "nfqueue",
                                            queues && *queues));
}

static void *describe_live(void *context)
{
    struct visit *visit = context;
    const struct tree *tree = visit->survey->tree;
    json_t *links = visit->fd < 0 || setns(visit->fd, CLONE_NEWNET) == 0 ? netlink_links() : NULL;
    if (!links)
        return NULL;
    visit->space =
        json_pack("{so sI}", "links", links, "default_link", (json_int_t)netlink_default_link());
    read_hooks(tree, "proc/thread-self/net", visit->space);
    /* Asking would load xfrm's module, so first see whether it has its socket. */
    AUTO_FREE char *buses = tree_text(tree, "proc/thread-self/net/netlink");
    long policies =
        buses && text_matches(buses, "\n[0-9a-f]+ 6 +0 ", NULL) ? netlink_xfrm_policies() : 0;
    json_object_set_new(visit->space, "xfrm", json_boolean(policies > 0));
    if (policies < 0)
        add_word(visit->survey->limits, "root would add xfrm policies and NFQUEUE listeners");
    netlink_unix_peers(visit->survey->unix_peers);
    return NULL;
}

/* A thread can enter a namespace and simply end, where the way back might be refused. */
static void run_in_thread(void *(*action)(void *), struct visit *visit)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, action, visit) == 0)
        pthread_join(thread, NULL);
}

static json_t *saved_link(const struct tree *tree, const char *name, const struct strings *names)
{
    char master[PATH_MAX];
    long flags = tree_number(tree, "sys/class/net/%s/tun_flags", name);
    long index = tree_number(tree, "sys/class/net/%s/ifindex", name);
    long lower = tree_number(tree, "sys/class/net/%s/iflink", name);
    json_t *link = json_pack("{sI sI sI si}", "index", (json_int_t)index, "mtu",
                             (json_int_t)MAX(tree_number(tree, "sys/class/net/%s/mtu", name), 0),
                             "lower", (json_int_t)(lower == index ? 0 : lower), "peer_space", -1);
    put_text(link, "name", name);
    if (tree_mode(tree, "sys/class/net/%s/bridge", name))
        put_text(link, "kind", "bridge");
    if (flags >= 0) {
        put_text(link, "kind", "tun");
        json_object_set_new(link, "offload_header", json_boolean(flags & IFF_VNET_HDR));
    }
    if (tree_link(tree, master, "sys/class/net/%s/master", name) &&
        strings_sorted_contain(names, path_last(master)))
        json_object_set_new(
            link, "master",
            json_integer(tree_number(tree, "sys/class/net/%s/ifindex", path_last(master))));
    return link;
}

static json_t *describe_saved(const struct tree *tree)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_FREE char *routes = tree_text(tree, "proc/net/route");
    struct match route;
    json_t *space = json_object();
    tree_list(tree, &names, "sys/class/net");
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(list_at(space, "links"), saved_link(tree, names.items[i], &names));
    if (routes && text_matches(routes, "\n([^\t\n]+)\t00000000\t", &route))
        json_object_set(space, "default_link",
                        value_at(link_by_name(space, route.group[1]), "index"));
    read_hooks(tree, "proc/net", space);
    return space;
}

const json_t *own_space(struct survey *survey)
{
    struct visit visit = {.survey = survey, .fd = -1};
    if (json_object_get(survey->spaces, "own"))
        return json_object_get(survey->spaces, "own");
    if (survey->tree->live)
        describe_live(&visit);
    json_t *space = visit.space ? visit.space : describe_saved(survey->tree);
    put_text(space, "path", "/proc/self/ns/net");
    json_object_set_new(space, "own", json_true());
    json_object_set_new(survey->spaces, "own", space);
    return space;
}

static const json_t *space_at(struct survey *survey, int fd, const char *path)
{
    struct stat status, own;
    char key[32];
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    if (stat("/proc/self/ns/net", &own) == 0 && own.st_ino == status.st_ino)
        return own_space(survey);
    text_format(key, sizeof key, "net:[%ju]", (uintmax_t)status.st_ino);
    if (!json_object_get(survey->spaces, key)) {
        struct visit visit = {.survey = survey, .fd = fd};
        run_in_thread(describe_live, &visit);
        if (!visit.space)
            return NULL;
        put_text(visit.space, "name", key);
        json_object_set_new(survey->spaces, key, visit.space);
    }
    put_text(json_object_get(survey->spaces, key), "path", path);
    return json_object_get(survey->spaces, key);
}

static const json_t *space_at_path(struct survey *survey, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return space_at(survey, fd, path);
}

const json_t *space_of_process(struct survey *survey, const char *pid)
{
    char path[PATH_MAX], first[PATH_MAX];
    if (survey->tree->live) {
        text_format(path, sizeof path, "/proc/%s/ns/net", pid);
        return space_at_path(survey, path);
    }
    /* A copy of sysfs shows only the first namespace. */
    bool elsewhere = tree_link(survey->tree, path, "proc/%s/ns/net", pid) &&
                     tree_link(survey->tree, first, "proc/1/ns/net") && !text_equal(path, first);
    return elsewhere ? NULL : own_space(survey);
}

const json_t *space_of_tap(struct survey *survey, const char *pid, long fd)
{
    const json_t *of_process = space_of_process(survey, pid);
    if (!survey->tree->live)
        return of_process;
    struct stat status;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, strtol(pid, NULL, 10), 0);
    AUTO_CLOSE int tap = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    /* The number may have been reused since it was seen, and must not get a stranger's ioctl. */
    bool is_tun = tap >= 0 && fstat(tap, &status) == 0 && S_ISCHR(status.st_mode) &&
                  status.st_rdev == (10 << 8 | 200);
    AUTO_CLOSE int space = is_tun ? ioctl(tap, TUNGETDEVNETNS) : -1;
    return space < 0 ? of_process : space_at(survey, space, "");
}

static bool is_wanted(struct visit *visit, const char *directory, const char *name,
                      const char *rest)
{
    text_format(visit->found, sizeof visit->found, "%s/%s%s", directory, name, rest);
    AUTO_CLOSE int fd = open(visit->found, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && netlink_namespace_id(fd) == visit->wanted_id;
}

static void *find_by_id(void *context)
{
    struct visit *visit = context;
    AUTO_STRINGS struct strings named = {0};
    const char *pid;
    const json_t *unused;
    if (visit->fd >= 0 && setns(visit->fd, CLONE_NEWNET) < 0)
        return NULL;
    if (is_wanted(visit, "/proc", "self", "/ns/net"))
        return NULL;
    tree_list(visit->survey->tree, &named, "run/netns");
    for (size_t i = 0; i < named.count; i++)
        if (is_wanted(visit, "/run/netns", named.items[i], ""))
            return NULL;
    json_object_foreach (visit->survey->processes, pid, unused)
        if (is_wanted(visit, "/proc", pid, "/ns/net"))
            return NULL;
    visit->found[0] = '\0';
    return NULL;
}

const json_t *space_by_id(struct survey *survey, const json_t *space, long id)
{
    bool own = flag_at(space, "own");
    AUTO_CLOSE int fd = own ? -1 : open(text_at(space, "path"), O_RDONLY | O_CLOEXEC);
    struct visit visit = {.survey = survey, .fd = fd, .wanted_id = id};
    if (own || fd >= 0)
        run_in_thread(find_by_id, &visit);
    return space_at_path(survey, visit.found);
}

const json_t *link_by_name(const json_t *space, const char *name)
{
    size_t at;
    const json_t *link;
    json_array_foreach (value_at(space, "links"), at, link)
        if (text_equal(text_at(link, "name"), name))
            return link;
    return NULL;
}

const json_t *link_by_index(const json_t *space, long index)
{
    size_t at;
    const json_t *link;
    json_array_foreach (value_at(space, "links"), at, link)
        if (index > 0 && number_at(link, "index") == index)
            return link;
    return NULL;
}
