# Three nodes on a PostgreSQL that you provide. Push the image, name it below, and then:
#   openssl rand -hex 24 > api_keys
#   kubectl create secret generic turngate --from-file=api_keys --from-file=database_url --from-file=provider_key
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: turngate
data:
  turngate.toml: |
    model = "main/your-model"

    [providers.main]
    base_url = "https://models.example/v1"

    [auth]
    allowed_origins = ["https://app.example"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turngate
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: turngate}
  template:
    metadata:
      labels: {app: turngate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the preStop pause, limits.drain_timeout and the time that runtimes get to stop.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: turngate
          image: registry.example/turngate:0.1.0
          ports:
            - {name: http, containerPort: 8787}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: TURNGATE_NODE_URL, value: "http://$(POD_IP):8787"}
            - {name: TURNGATE_AUTH__API_KEYS_FILE, value: /etc/turngate-secrets/api_keys}
            - {name: TURNGATE_DATABASE_URL_FILE, value: /etc/turngate-secrets/database_url}
            - {name: TURNGATE_PROVIDERS__MAIN__API_KEY_FILE, value: /etc/turngate-secrets/provider_key}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Lets the Service stop sending requests before the node stops taking them.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/turngate, readOnly: true}
            - {name: secrets, mountPath: /etc/turngate-secrets, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: turngate}}
        - {name: secrets, secret: {secretName: turngate, defaultMode: 0440}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: turngate
spec:
  selector: {app: turngate}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turngate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: turngate}
