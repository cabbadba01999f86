apiVersion: v1
kind: ConfigMap
metadata:
  name: vqmon
data:
  vqmon.toml: |
    [retention]
    text_days = 30
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vqmon-engine
spec:
  replicas: 2  # one leads the jobs; both serve the page and take events
  selector:
    matchLabels: {app: vqmon-engine}
  template:
    metadata:
      labels: {app: vqmon-engine}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      containers:
        - name: engine
          image: vqmon:0.1.0
          args: [serve, --host, 0.0.0.0]
          envFrom: [{secretRef: {name: vqmon}}]
          env: [{name: VQMON_CONFIG, value: /etc/vqmon/vqmon.toml}]
          ports: [{name: http, containerPort: 8765}]
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 60  # migrations run first
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/vqmon, readOnly: true}
            - {name: state, mountPath: /var/lib/vqmon}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: vqmon}}
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: vqmon
spec:
  selector: {app: vqmon-engine}
  ports: [{name: http, port: 8765, targetPort: http}]
