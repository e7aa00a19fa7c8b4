/* Prints the nanoseconds that a decision takes among so many rules: `policy-cost RULES`. */
#include <stdio.h>
#include <time.h>

#include "base/text.h"
#include "policy/file.h"

enum {
    QUESTIONS = 1024,
    ROUNDS = 300
};

/* Names, wildcards, ranges, denials and paths in turn. */
static void add_rule(struct policy *policy, unsigned i)
{
    char text[128];
    struct error error;
    if (i % 5 == 2)
        text_format(text, sizeof text, "11.%u.%u.0/24:443", i / 256, i % 256);
    else
        text_format(text, sizeof text, "%sh%05u.example.com%s",
                    i % 5 == 1   ? "*."
                    : i % 5 == 4 ? "GET https://"
                                 : "",
                    i, i % 5 == 4 ? "/simple/**" : "");
    INVARIANT(policy_add(policy, text, i % 5 == 3, "", &error));
}

int main(int argc, char **argv)
{
    static char names[QUESTIONS][32];
    static struct address addresses[QUESTIONS];
    AUTO_POLICY struct policy policy = {0};
    struct timespec began, ended;
    uint64_t count;
    unsigned seed = 1, allowed = 0;
    INVARIANT(argc == 2 && text_to_number(argv[1], strlen(argv[1]), POLICY_RULES_MAX, &count) &&
              count);
    for (unsigned i = 0; i < count; i++)
        add_rule(&policy, i);
    for (size_t i = 0; i < QUESTIONS; i++) {
        unsigned rule = (unsigned)rand_r(&seed) % (unsigned)count;
        text_format(names[i], sizeof names[i], "%sh%05u.example.com", i % 2 ? "www." : "", rule);
        addresses[i] = address_from_ip4(IP4(11, rule / 256, rule % 256, 7));
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    for (size_t i = 0; i < (size_t)ROUNDS * QUESTIONS; i++) {
        const struct destination to = {names[i % QUESTIONS], &addresses[i % QUESTIONS], false,
                                       IPPROTO_TCP, 443};
        allowed += policy_judge(&policy, &to).decision == ALLOWED;
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ended);
    INVARIANT(allowed > 0);
    printf("%.1f\n",
           ((double)(ended.tv_sec - began.tv_sec) * 1e9 + (double)(ended.tv_nsec - began.tv_nsec)) /
               ROUNDS / QUESTIONS);
    return 0;
}
