# The Claude API, with every method and path. No Console, claude.ai or cloud resellers.
# Source: https://platform.claude.com/docs/en/api/overview.md
allow:
  - api.anthropic.com:443  # the model API
