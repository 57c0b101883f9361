# Only the webhooks face outside. The console, the API, MCP and the metrics stay in the cluster.
# Leave this file out if every sender of alerts is in the cluster too.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: deputy-webhooks, namespace: deputy}
spec:
  tls:
    - hosts: [deputy.example.com]
      secretName: deputy-tls
  rules:
    - host: deputy.example.com
      http:
        paths:
          - path: /webhooks
            pathType: Prefix
            backend:
              service:
                name: deputy
                port: {name: http}
