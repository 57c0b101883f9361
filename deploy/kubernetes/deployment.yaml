apiVersion: apps/v1
kind: Deployment
metadata: {name: deputy, namespace: deputy}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: deputy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: deputy}
    spec:
      serviceAccountName: deputy
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: deputy}
      containers:
        - name: deputy
          image: registry.example.com/deputy:v0.1.0 # build the Dockerfile, and push it to your own registry
          args: [serve]
          envFrom:
            - secretRef: {name: deputy}
          env:
            - {name: GOMEMLIMIT, value: 700MiB} # Go does not read the container's limit
          ports:
            - {name: http, containerPort: 8080}
          volumeMounts:
            - {name: config, mountPath: /etc/deputy, readOnly: true}
          # A start waits for its turn to migrate. Liveness leaves Postgres out, since a restart would not bring it back.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service sends this pod no more alerts
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: deputy}
---
apiVersion: v1
kind: Service
metadata:
  name: deputy
  namespace: deputy
  labels: {app.kubernetes.io/name: deputy}
spec:
  selector: {app.kubernetes.io/name: deputy}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: deputy, namespace: deputy}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: deputy}
