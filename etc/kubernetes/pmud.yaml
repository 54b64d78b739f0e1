# pmud on every node, for Kubernetes 1.30 and later. See docs/guides/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: pmud
  labels:
    # The other Pod Security levels forbid hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pmud
  namespace: pmud
data:
  pmud.conf: |
    [session system]
    system = yes
    all-cgroups = yes
    processes = yes
    interval = 1s
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pmud
  namespace: pmud
  labels:
    app.kubernetes.io/name: pmud
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pmud
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pmud
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # The kernel's counters and the hook name processes by the node's numbers.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: pmud
          image: localhost/pmud:0.2.0
          args:
            - --sysroot=/host
            - --hostname=$(NODE_NAME)
            # For pods with only IPv6, write [::]:9713.
            - --listen=0.0.0.0:9713
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9713
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add:
                # Counters and BPF. BPF and PERFMON do instead, except where kernel.perf_event_paranoid is above 2, as on
                # Debian and Ubuntu, or where the runtime's seccomp profile allows those calls only with SYS_ADMIN.
                - SYS_ADMIN
                - SYS_PTRACE       # Other processes' executables, mappings and I/O
                - DAC_READ_SEARCH  # Programs and runtimes' files that only their owner may read
                - SYSLOG           # The kernel's symbols
                - IPC_LOCK         # Buffers for samples
                - SETUID           # pmud-symbols parses programs as the user nobody,
                - SETGID           # and as its group,
                - KILL             # and is killed if it hangs
            seccompProfile:
              type: RuntimeDefault
            # The runtimes' profile hides the executables and mappings of the node's own processes.
            appArmorProfile:
              type: Unconfined
            # container_t may use neither BPF nor the node's files.
            seLinuxOptions:
              type: spc_t
          resources:
            # On a saturated node, the CPU request is all that ticks and queries get.
            requests:
              cpu: 100m
              memory: 128Mi
            # A backstop far above normal use, as in the systemd unit. A CPU limit would make ticks late.
            limits:
              memory: 6Gi
          # /livez fails while a session's thread or the store's is stuck, and /readyz on any problem of `pmuctl status`.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            # readOnly does not reach the mounts below this one. pmud sets its two tunables through /proc and /sys there.
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: HostToContainer
            - name: store
              mountPath: /var/lib/pmud
            # The socket, and the tunables' old values, which must outlast a pod that is killed.
            - name: run
              mountPath: /run/pmud
            - name: config
              mountPath: /etc/pmud
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: store
          hostPath: {path: /var/lib/pmud, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: /run/pmud, type: DirectoryOrCreate}
        - name: config
          configMap: {name: pmud}
        - name: tmp
          emptyDir: {}
