/* One look at a machine's processes and network namespaces. */
#pragma once

#include "audit/tree.h"
#include "audit/values.h"

struct survey {
    const struct tree *tree;
    json_t *processes;  /* by pid: name, vmm, readable, sockets, taps, devices */
    json_t *holders;    /* a socket's inode → a pid that has it */
    json_t *spaces;     /* by the target of ns/net: links, forwarding, default_link, hooks */
    json_t *unix_peers; /* inode → inode, in the namespaces seen so far */
    json_t *limits;     /* what could not be seen, and what would show it */
    bool sees_all_processes;
};

void survey_processes(struct survey *survey);

/* A namespace's description belongs to the survey. NULL if it cannot be entered. */
const json_t *own_space(struct survey *survey);
const json_t *space_of_process(struct survey *survey, const char *pid);
/* A tap's descriptor can be handed to a process in another namespace. */
const json_t *space_of_tap(struct survey *survey, const char *pid, long fd);
/* The namespace that `space` knows by the number `id`. */
const json_t *space_by_id(struct survey *survey, const json_t *space, long id);
const json_t *link_by_name(const json_t *space, const char *name);
const json_t *link_by_index(const json_t *space, long index);

/* Appends {kind, text} to `steps`. */
void add_step(json_t *steps, const char *kind, const char *format, ...) PRINTF_LIKE(3);
/* Appends the steps that a packet takes after `link`. */
void follow_link(struct survey *survey, const json_t *space, const json_t *link, json_t *steps);

/* NULL unless the process is a VMM. */
json_t *describe_vm(struct survey *survey, const char *pid);
void add_vm_hardening(const struct tree *tree, const char *pid, const json_t *vm, json_t *found);
void add_host_hardening(const struct tree *tree, json_t *found);
