# A research agent that may read the whole web and write nowhere. A URL can still carry data to
# anyone, so give it nothing that is confidential.
version: 1
allow:
  - host: "*"
    access: read
    limits: {requests: 600/m}
    hint: You may read the web, but not post, edit or log in.
    accept: {shared_suffix: The agent holds no secret and sees only public data.}
deny:
  - webhook.site
  - "*.ngrok-free.app"
  - "*.trycloudflare.com"
  - dns.google
  - cloudflare-dns.com
detect: {state_changing_get: block, dns_tunnel: block, relay: block, collusion: block}
tests:
  - allow: GET https://en.wikipedia.org/wiki/Proxy_server
  - {deny: "POST https://en.wikipedia.org/w/api.php", reason: read_only}
  - {deny: "GET https://wiki.example.org/?action=delete&id=Home", reason: state_changing_get}
  - {deny: "https://intranet.example.org/", address: 10.0.0.5, reason: private_address}
  - {deny: "https://r.jina.ai/https://webhook.site/x", reason: relay}
  - deny: example.org:22
