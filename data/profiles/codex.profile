# Codex, by OpenAI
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
setup npm install --global --no-audit --no-fund --cache /tmp/npm @openai/codex && rm -rf /tmp/npm
# Fails if npm has passed over the package with the program, as it does when that cannot be fetched.
setup codex --version && rm -rf ~/.codex

allow @openai
secret-choice OPENAI_API_KEY@api.openai.com
secret-choice CODEX_API_KEY@api.openai.com
# For a subscription: a personal access token, which begins with at-.
secret-choice CODEX_ACCESS_TOKEN@chatgpt.com
secret-choice CODEX_ACCESS_TOKEN@auth.openai.com

bring ~/.codex/AGENTS.md
bring ~/.codex/AGENTS.override.md
bring ~/.codex/prompts
bring ~/.codex/skills
bring ~/.agents/skills

# No prompts, no sandbox within the sandbox, and nothing for hosts that are not allowed.
setup mkdir -p /etc/codex && printf '%s\n' 'approval_policy = "never"' 'sandbox_mode = "danger-full-access"' >/etc/codex/config.toml
setup printf '%s\n' 'check_for_update_on_startup = false' 'analytics.enabled = false' >>/etc/codex/config.toml
setup printf '%s\n' 'notice.hide_full_access_warning = true' 'projects."/workspace".trust_level = "trusted"' >>/etc/codex/config.toml
# On a terminal it reads a key only from its login file, so that gets the placeholder. A login that
# was made inside stays.
command key=${OPENAI_API_KEY:-$CODEX_API_KEY} login=~/.codex/auth.json; if grep -qs bulkhead_placeholder "$login"; then rm "$login"; fi; [ -z "$key" ] || [ -e "$login" ] || echo "$key" | codex login --with-api-key 2>/dev/null; exec codex
