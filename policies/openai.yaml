# The OpenAI API, with every method and path. No ChatGPT, dashboard or Azure.
# Source: https://developers.openai.com/api/docs/guides/data-residency.md
allow:
  - api.openai.com:443  # the model API
  - "*.api.openai.com:443"  # its regional endpoints, such as us and eu
