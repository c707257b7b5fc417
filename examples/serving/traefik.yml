# Traefik's dynamic configuration for two replicas. docs/publishing.md has the command.
http:
  routers:
    handful:
      rule: PathPrefix(`/`) && !Path(`/metrics`)  # Prometheus scrapes each replica itself.
      service: handful
      middlewares: [retry]
  middlewares:
    retry:  # Only where a replica could not be reached at all
      retry: {attempts: 2}
  services:
    handful:
      loadBalancer:
        serversTransport: handful
        healthCheck: {path: /readyz, interval: 2s, timeout: 5s}
        servers:
          - url: http://127.0.0.1:3001
          - url: http://127.0.0.1:3002
  serversTransports:
    handful:
      forwardingTimeouts:
        idleConnTimeout: 2s  # A replica closes an idle connection after five seconds.
