# A coding agent on a laptop: its model, package installs, the docs, and one repository.
#   ANTHROPIC_API_KEY=... GH_TOKEN=... exitgate run -p laptop-agent.yaml -- claude
# `run.write` is relative to this file, so keep the file at the top of the repository.
version: 1
extends: [anthropic, npm, pypi, crates]
allow:
  - host: github.com:443
    git: {fetch: ["*/*"], push: ["acme/app:refs/heads/agent/*"]}
    hint: Push to a branch under agent/ and open a pull request.
  - host: api.github.com:443
    requests: ["GET /repos/acme/app/**", "POST /repos/acme/app/pulls"]
  - {host: "docs.python.org:443", access: read}
  - {host: "developer.mozilla.org:443", access: read}
secrets:
  ANTHROPIC_API_KEY:
    from: {env: ANTHROPIC_API_KEY}
    hosts: [api.anthropic.com]
    requests: ["* /v1/messages/**", "GET /v1/models/**"]
    exclusive: true
  GH_TOKEN:
    from: {env: GH_TOKEN}
    hosts: [github.com, api.github.com]
    requests: ["* /acme/**", "* /repos/acme/app/**"]
    exclusive: true
unlisted: ask
run: {write: [., ~/.cache]}
tests:
  - allow: POST https://api.anthropic.com/v1/messages
  - allow: GET https://registry.npmjs.org/left-pad
  - deny: PUT https://registry.npmjs.org/left-pad
  - {allow: "POST https://github.com/acme/app.git/git-receive-pack", ref: refs/heads/agent/fix}
  - {deny: "POST https://github.com/acme/app.git/git-receive-pack", ref: refs/heads/main}
  - allow: POST https://api.github.com/repos/acme/app/pulls
  - deny: POST https://api.github.com/gists
  - deny: pastebin.com
