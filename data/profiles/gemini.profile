# Gemini CLI, by Google
version 1

image node:22-bookworm
cpus 2
memory 4G
disk 32G
user agent
sudo

setup-allow @debian
setup-allow @npm
setup apt-get update && apt-get install -y --no-install-recommends sudo ripgrep
setup npm install --global --no-audit --no-fund --cache /tmp/npm @google/gemini-cli && rm -rf /tmp/npm

allow @gemini
secret-choice GEMINI_API_KEY@generativelanguage.googleapis.com
# For a subscription: a Google account's token, as from `gcloud auth print-access-token`.
secret-choice GOOGLE_CLOUD_ACCESS_TOKEN@cloudcode-pa.googleapis.com

bring ~/.gemini/GEMINI.md
bring ~/.gemini/commands
bring ~/.gemini/skills
bring ~/.agents/skills

env GEMINI_CLI_TRUST_WORKSPACE=true
# A login prints its address, since there is no browser to open.
env NO_BROWSER=true

# It asks how to log in unless its settings say, so there are defaults for each way, and for none.
setup mkdir -p /etc/gemini-cli; for way in '' gemini-api-key oauth-personal; do printf '{"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}, "privacy": {"usageStatisticsEnabled": false}, "security": {"auth": {%s}}}\n' "${way:+\"selectedType\": \"$way\"}" >/etc/gemini-cli/defaults-$way.json; done
command way=${GEMINI_API_KEY:+gemini-api-key}${GOOGLE_CLOUD_ACCESS_TOKEN:+oauth-personal}; GOOGLE_GENAI_USE_GCA=${GOOGLE_CLOUD_ACCESS_TOKEN:+true} GEMINI_CLI_SYSTEM_DEFAULTS_PATH=/etc/gemini-cli/defaults-$way.json exec gemini --yolo
