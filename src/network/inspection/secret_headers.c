#include "network/inspection/secret_headers.h"

/* Where each service's own clients put a key. A leading dot stands for every name below. */
static const struct {
    const char *host, *header;
} usual[] = {
    {"api.anthropic.com", "x-api-key"},    {".googleapis.com", "x-goog-api-key"},
    {".openai.azure.com", "api-key"},      {".cognitiveservices.azure.com", "api-key"},
    {".services.ai.azure.com", "api-key"}, {".services.ai.azure.com", "x-api-key"},
    {"gitlab.com", "PRIVATE-TOKEN"},       {"gitlab.com", "JOB-TOKEN"},
    {"gitlab.com", "Deploy-Token"},        {".nuget.org", "X-NuGet-ApiKey"},
    {"circleci.com", "Circle-Token"},      {"api.search.brave.com", "X-Subscription-Token"},
    {"api.elevenlabs.io", "xi-api-key"},   {"api.figma.com", "X-Figma-Token"},
    {".pinecone.io", "Api-Key"},
};

void secret_headers_for(const struct strings *named, const char *host, struct strings *out)
{
    for (size_t i = 0; i < named->count; i++)
        strings_add(out, named->items[i]);
    if (named->count > 0)
        return;
    strings_add(out, "Authorization");
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (usual[i].host[0] == '.' ? text_ends_with(host, usual[i].host)
                                    : text_equal(host, usual[i].host))
            strings_add(out, usual[i].header);
}
