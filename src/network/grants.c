#include "network/grants.h"

struct grant {
    struct list node;
    struct grants *all;
    struct policy rules;
    struct timer expiry;
};

static void rebuild(struct grants *grants)
{
    policy_free(&grants->current);
    policy_extend(&grants->current, &grants->access->policy);
    if (grants->in_setup)
        policy_extend(&grants->current, &grants->access->setup_policy);
    for (struct list *node = grants->timed.next; node != &grants->timed; node = node->next)
        policy_extend(&grants->current, &CONTAINER_OF(node, struct grant, node)->rules);
    narrowing_apply(&grants->access->narrowing, &grants->current);
}

void grants_open(struct grants *grants, struct loop *loop, const struct access *access,
                 bool in_setup)
{
    grants->loop = loop;
    grants->access = access;
    grants->in_setup = in_setup;
    list_init(&grants->timed);
    rebuild(grants);
}

void grants_end_setup(struct grants *grants)
{
    grants->in_setup = false;
    rebuild(grants);
    grants->changed(grants, &grants->access->setup_policy);
}

void grants_follow_narrowing(struct grants *grants)
{
    rebuild(grants);
    grants->changed(grants, NULL);
}

static void discard(struct grant *grant)
{
    list_remove(&grant->node);
    timer_stop(&grant->expiry);
    policy_free(&grant->rules);
    grant->all->count--;
    free(grant);
}

static void expire(struct timer *timer)
{
    struct grant *grant = CONTAINER_OF(timer, struct grant, expiry);
    list_remove(&grant->node);
    rebuild(grant->all);
    grant->all->changed(grant->all, &grant->rules);
    discard(grant);
}

bool grants_add(struct grants *grants, const struct policy *rules, uint64_t duration_ms,
                struct error *error)
{
    if (grants->count == GRANTS_MAX)
        return fail(error, "a sandbox can have %d grants at once; use wildcards, or --for",
                    GRANTS_MAX);
    struct grant *grant = allocate(1, sizeof *grant);
    *grant = (struct grant){.all = grants, .expiry.fire = expire};
    policy_extend(&grant->rules, rules);
    list_append(&grants->timed, &grant->node);
    grants->count++;
    if (duration_ms)
        timer_start(grants->loop, &grant->expiry, duration_ms);
    rebuild(grants);
    grants->changed(grants, NULL);
    return true;
}

bool grants_will_end(const struct grants *grants)
{
    for (struct list *node = grants->timed.next; node != &grants->timed; node = node->next)
        if (timer_running(&CONTAINER_OF(node, struct grant, node)->expiry))
            return true;
    return grants->in_setup;
}

void grants_close(struct grants *grants)
{
    for (struct list *node = grants->timed.next, *next; grants->count > 0; node = next) {
        next = node->next;
        discard(CONTAINER_OF(node, struct grant, node));
    }
    policy_free(&grants->current);
}
