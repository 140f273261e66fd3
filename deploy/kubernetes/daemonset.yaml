# A node on each host that has the label ringcache=enabled. An engine's pod reaches the one on its
# own host: give it the label ringcache-client=true, fs.ringcache.servers=ringcache:7460, and the
# two files of the secret ringcache-engine as fs.ringcache.token.file and fs.ringcache.tls.ca.file.
# The jar shows its token to another pod only over TLS. For shared memory, also mount the host's
# /dev/shm/ringcache there, read-only and at /run/ringcache-shared.
#
#   openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=ringcache \
#     -addext subjectAltName=DNS:ringcache -addext basicConstraints=CA:FALSE -keyout tls.key -out tls.crt
#   ringcache token engine --acts-for '*' --credentials credentials.toml > token
#   kubectl create secret generic ringcache-credentials \
#     --from-file=credentials.toml --from-file=tls.crt --from-file=tls.key
#   kubectl create secret generic ringcache-engine --from-file=token --from-file=tls.crt
#   kubectl create configmap hadoop-conf --from-file=/etc/hadoop/conf
#   kubectl label node HOST ringcache=enabled
#   kubectl apply -f daemonset.yaml     # after setting the image, the origin and the disk
apiVersion: v1
kind: ConfigMap
metadata:
  name: ringcache
data:
  ringcache.toml: |
    origin = ["hdfs://lake"]
    cache = ["/var/cache/ringcache:500GB"]
    memory = "4GiB"
    cores = 4
    listen = "0.0.0.0:7460"
    http = "0.0.0.0:7461"
    # A change to the secret needs no restart, but takes the kubelet a minute or two to deliver.
    credentials = "/etc/ringcache-credentials/credentials.toml"
    tls-cert = "/etc/ringcache-credentials/tls.crt"
    tls-key = "/etc/ringcache-credentials/tls.key"
    shared-memory = "/run/ringcache-shared"
    log-format = "json"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ringcache
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ringcache}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ringcache}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7461", prometheus.io/scheme: https}
    spec:
      nodeSelector: {ringcache: enabled}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsUser: 7460
        runAsGroup: 7460
        fsGroup: 7460
        # This profile denies io_uring, so a slower thread pool stands in. To allow it, copy
        # deploy/docker/seccomp.json to /var/lib/kubelet/seccomp/ringcache.json on each host, and use
        #   {type: Localhost, localhostProfile: ringcache.json}
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a host's directory as root, and fsGroup does not apply to it.
        - name: own-the-disk
          image: &image ringcache:0.1.0
          command: [chown, "7460:7460", /var/cache/ringcache, /run/ringcache-shared]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/ringcache}
            - {name: shared, mountPath: /run/ringcache-shared}
      containers:
        - name: ringcache
          image: *image
          args: [serve, --config, /etc/ringcache/ringcache.toml, --node-id, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: cache, containerPort: 7460}
            - {name: http, containerPort: 7461}
          readinessProbe:
            httpGet: &ready {path: /ready, port: http, scheme: HTTPS}
            periodSeconds: 5
          startupProbe: {httpGet: *ready, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: *ready, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            # The index, the connections and their windows come on top of `memory`.
            requests: {cpu: "1", memory: 5Gi}
            limits: {memory: 5Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/ringcache}
            - {name: shared, mountPath: /run/ringcache-shared}
            - {name: settings, mountPath: /etc/ringcache, readOnly: true}
            - {name: credentials, mountPath: /etc/ringcache-credentials, readOnly: true}
            - {name: hadoop, mountPath: /etc/hadoop/conf, readOnly: true}
      volumes:
        # On the host, so that the cache stays warm when its pod is replaced.
        - name: cache
          hostPath: {path: /mnt/nvme/ringcache, type: DirectoryOrCreate}
        - name: shared
          hostPath: {path: /dev/shm/ringcache, type: DirectoryOrCreate}
        - name: settings
          configMap: {name: ringcache}
        - name: credentials
          secret: {secretName: ringcache-credentials, defaultMode: 0440}
        - name: hadoop
          configMap: {name: hadoop-conf}
---
apiVersion: v1
kind: Service
metadata:
  name: ringcache
spec:
  selector: {app.kubernetes.io/name: ringcache}
  internalTrafficPolicy: Local
  ports:
    - {name: cache, port: 7460}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ringcache
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ringcache}
  ingress:
    - ports: [{port: cache}]
      from:
        - podSelector:
            matchLabels: {ringcache-client: "true"}
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
