# A pool of unprivileged workers, reached with `kubectl exec`. See docs/reference/remote.md.
apiVersion: v1
kind: Namespace
metadata:
  name: stockade
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: stockade
spec:
  replicas: 3
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: stockade-worker
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          # Built from deploy/Containerfile. Name it as your nodes know it.
          image: localhost/stockade-worker:latest
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Keeps a pod out of the pool on a node where no command can be confined.
          startupProbe:
            exec:
              command: [stockade, doctor]
            periodSeconds: 2
            timeoutSeconds: 10
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: home, mountPath: /home/worker }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: work, emptyDir: { sizeLimit: 10Gi } }
        - { name: home, emptyDir: { sizeLimit: 10Gi } }
        - { name: tmp, emptyDir: { sizeLimit: 2Gi } }
---
# `kubectl exec` comes through the kubelet, so nothing needs to connect to a worker.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-ingress
  namespace: stockade
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
# All that a client needs. Whoever has it can also run commands in a worker unconfined.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: client
  namespace: stockade
rules:
  - { apiGroups: [""], resources: [pods], verbs: [get, list] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
