# Claude Code, by Anthropic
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
setup npm install --global --no-audit --no-fund --cache /tmp/npm @anthropic-ai/claude-code && rm -rf /tmp/npm
# Fails if npm has passed over the package with the program, as it does when that cannot be fetched.
setup HOME=/tmp/trial claude --version && rm -rf /tmp/trial

allow @anthropic
secret-choice ANTHROPIC_API_KEY@api.anthropic.com
# For a subscription; `claude setup-token` prints one.
secret-choice CLAUDE_CODE_OAUTH_TOKEN@api.anthropic.com
secret-choice ANTHROPIC_AUTH_TOKEN@api.anthropic.com

bring ~/.claude/CLAUDE.md
bring ~/.claude/rules
bring ~/.claude/skills
bring ~/.claude/commands
bring ~/.claude/agents

# No updates, telemetry or error reports, whose hosts are not allowed.
env CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1

# This answers its first questions: the welcome, whether to trust the folder, whether to use the
# key, which it knows by its last 20 characters, and whether to go without prompts.
setup mkdir -p /etc/claude-code && cd /etc/claude-code && echo '{"skipDangerousModePermissionPrompt": true}' >managed-settings.json
setup echo 'const fs = require("fs"), file = process.env.HOME + "/.claude.json", key = process.env.ANTHROPIC_API_KEY?.slice(-20);' >/etc/claude-code/answers.js
setup echo 'const old = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "", state = JSON.parse(old || "{}");' >>/etc/claude-code/answers.js
setup echo 'const before = JSON.stringify(state); state.hasCompletedOnboarding = true;' >>/etc/claude-code/answers.js
setup echo '((state.projects ??= {})["/workspace"] ??= {}).hasTrustDialogAccepted = true;' >>/etc/claude-code/answers.js
setup echo 'if (key) state.customApiKeyResponses = {approved: [key], rejected: []};' >>/etc/claude-code/answers.js
setup echo 'if (JSON.stringify(state) != before) fs.writeFileSync(file, JSON.stringify(state), {mode: 0o600});' >>/etc/claude-code/answers.js
command node /etc/claude-code/answers.js; exec claude --dangerously-skip-permissions
