/* From a guest's link towards the uplink: the main way that its packets take through the host. */
#include <stdarg.h>
#include <stdio.h>

#include "audit/exposure/survey.h"

enum {
    HOPS_MAX = 16
};

struct walk {
    struct survey *survey;
    const json_t *space;
    json_t *steps;
    long mtu;
    int hops;
};

static void arrive(struct walk *walk, const json_t *link);

void add_step(json_t *steps, const char *kind, const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(steps, json_pack("{ss so}", "kind", kind, "text", json_text(text)));
}

static bool is_kind(const json_t *link, const char *kind)
{
    return text_equal(text_at(link, "kind"), kind);
}

static void add_hooks(struct walk *walk)
{
    if (flag_at(walk->space, "tracking"))
        add_step(walk->steps, "defragmentation", "defragmentation (conntrack is loaded)");
    if (flag_at(walk->space, "nfqueue"))
        add_step(walk->steps, "nfqueue", "NFQUEUE");
}

static void add_link(struct walk *walk, const json_t *link)
{
    long mtu = number_at(link, "mtu");
    const char *kind = text_at(link, "kind");
    if (mtu && mtu < walk->mtu)
        add_step(walk->steps, "mtu", "MTU %ld to %ld (fragmentation)", walk->mtu, mtu);
    walk->mtu = mtu ? mtu : walk->mtu;
    add_step(walk->steps, is_kind(link, "bridge") ? "bridge" : "link", "%s%s%s", kind,
             *kind ? " " : "", text_at(link, "name"));
}

/* Where `link`'s peer or parent is. Adds a step if that is another namespace. */
static const json_t *cross(struct walk *walk, const json_t *link)
{
    long id = number_at(link, "peer_space");
    if (id >= 0) {
        walk->space = space_by_id(walk->survey, walk->space, id);
        add_step(walk->steps, "namespace", "%s %s",
                 flag_at(walk->space, "own") ? "the host's"
                 : walk->space               ? "namespace"
                                             : "a hidden",
                 *text_at(walk->space, "name") ? text_at(walk->space, "name") : "namespace");
    }
    return link_by_index(walk->space, number_at(link, "lower"));
}

static void leave_by(struct walk *walk, const json_t *link)
{
    if (!link || ++walk->hops > HOPS_MAX)
        return;
    add_link(walk, link);
    const json_t *next = cross(walk, link);
    if (next && is_kind(link, "veth")) {
        add_link(walk, next);
        arrive(walk, next);
    } else {
        leave_by(walk, next);
    }
}

static void enter_stack(struct walk *walk, bool hooks_shown)
{
    bool forwards = flag_at(walk->space, "forwarding");
    if (!hooks_shown)
        add_hooks(walk);
    add_step(walk->steps, forwards ? "routing" : "stack",
             forwards ? "routing" : "IP stack (no forwarding)");
    if (flag_at(walk->space, "xfrm"))
        add_step(walk->steps, "xfrm", "xfrm");
    if (forwards)
        leave_by(walk, link_by_index(walk->space, number_at(walk->space, "default_link")));
}

/* On the host a bridge's veths lead to other guests; in a guest's namespace they lead out. */
static const json_t *uplink_of(const struct walk *walk, const json_t *bridge, const json_t *from)
{
    const json_t *port, *found = NULL;
    size_t at;
    json_array_foreach (value_at(walk->space, "links"), at, port) {
        if (port == from || number_at(port, "master") != number_at(bridge, "index") ||
            is_kind(port, "tun"))
            continue;
        if (!is_kind(port, "veth"))
            return port;
        found = found || flag_at(walk->space, "own") ? found : port;
    }
    return found;
}

static void arrive(struct walk *walk, const json_t *link)
{
    const json_t *master = link_by_index(walk->space, number_at(link, "master"));
    bool filtered = master && flag_at(walk->space, "bridge_filter");
    if (master)
        add_link(walk, master);
    if (filtered)
        add_hooks(walk);
    const json_t *uplink = master ? uplink_of(walk, master, link) : NULL;
    if (uplink)
        leave_by(walk, uplink);
    else
        enter_stack(walk, filtered);
}

void follow_link(struct survey *survey, const json_t *space, const json_t *link, json_t *steps)
{
    struct walk walk = {survey, space, steps, number_at(link, "mtu"), 0};
    if (number_at(link, "lower") > 0)
        leave_by(&walk, cross(&walk, link));
    else
        arrive(&walk, link);
}
