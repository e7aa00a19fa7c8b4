/* A policy file, then a line with a question for it. */
#include "base/text.h"
#include "fuzz.h"
#include "policy/file.h"
#include "policy/question.h"

/* The courier's copy must judge alike, and a suggested rule must do what it says. */
static void ask(struct policy *policy, const struct question *question)
{
    AUTO_POLICY struct policy copy = {0};
    AUTO_BUFFER struct buffer encoded = {0};
    struct error error;
    struct verdict verdict = question_judge(question, policy);
    policy_encode(policy, &encoded);
    INVARIANT(policy_decode(buffer_bytes(&encoded), encoded.length, &copy, &error));
    INVARIANT(question_judge(question, &copy).decision == verdict.decision);
    INVARIANT(policy_inspects(&copy, &question->to) == policy_inspects(policy, &question->to));
    verdict_explain(verdict, &question->to, question->method, question->target, &error);
    if (!verdict_can_be_allowed(verdict) || (question->method && path_ambiguity(question->target)))
        return;
    struct destination_text rule =
        policy_suggest_rule(&question->to, question->method, question->target);
    INVARIANT(!policy_add(policy, rule.text, false, "", &error) ||
              !verdict_can_be_allowed(question_judge(question, policy)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct question question;
    AUTO_POLICY struct policy policy = {0}, decoded = {0};
    struct error error;
    const uint8_t *newline = size ? memrchr(data, '\n', size) : NULL;
    size_t length = newline ? (size_t)(newline - data) + 1 : 0;
    AUTO_FREE char *asked = allocate(size - length + 1, 1);
    if (size > length)
        memcpy(asked, data + length, size - length);
    if (policy_decode(data, size, &decoded, &error))
        policy_judge_name(&decoded, "a.test");
    if (policy_add_text(&policy, (const char *)data, length, "file", &error) &&
        question_parse(&question, asked, NULL, NULL, &error))
        ask(&policy, &question);
    return 0;
}
