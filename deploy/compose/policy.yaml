version: 1
extends: [npm, pypi]
allow: [github.com, api.github.com]
secrets:
  GH_TOKEN:
    from: {env: GH_TOKEN}
    hosts: [github.com, api.github.com]
    inject: true # the agent needs no mask
