# A sidecar: the agent shares the gateway's network, where all of its traffic is captured.
services:
  gateway:
    image: exitgate:0.1.0
    # Root loads the firewall. The workers, which read the agent's bytes, run as user 900.
    user: "0"
    cap_drop: [ALL]
    cap_add: [NET_ADMIN, SETUID, SETGID]
    read_only: true
    # Longer than the drain, so that the gateway signs the end of its record.
    stop_grace_period: 45s
    environment: [GH_TOKEN]
    volumes:
      - ./gateway.yaml:/etc/exitgate/gateway.yaml:ro
      - ./policy.yaml:/etc/exitgate/policy.yaml:ro
      - trust:/state
      - keys:/state/private
    healthcheck:
      test: [CMD, /usr/bin/exitgate, status, -c, /etc/exitgate/gateway.yaml]
      interval: 2s

  agent:
    image: ${AGENT_IMAGE:-docker.io/library/buildpack-deps:bookworm-scm}
    command: [sleep, infinity]
    network_mode: service:gateway
    # Until the gateway is healthy, there is no firewall.
    depends_on:
      gateway: {condition: service_healthy}
    # Root and user 900 are not captured, so the agent must not be able to become either.
    user: "1000"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    volumes: [trust:/exitgate:ro]
    environment:
      SSL_CERT_FILE: /exitgate/bundle.pem
      CURL_CA_BUNDLE: /exitgate/bundle.pem
      GIT_SSL_CAINFO: /exitgate/bundle.pem
      REQUESTS_CA_BUNDLE: /exitgate/bundle.pem
      NODE_EXTRA_CA_CERTS: /exitgate/bundle.pem

volumes:
  trust:
  keys:
