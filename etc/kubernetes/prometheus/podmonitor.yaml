# Has the Prometheus Operator scrape pmud's DaemonSet. Add the labels that your Prometheus's podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pmud
  namespace: pmud
  labels:
    app.kubernetes.io/name: pmud
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pmud
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true
      relabelings:
        # The Operator attaches these for pmud's own pod. pmud's name the workload that was measured.
        - regex: namespace|pod|container
          action: labeldrop
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
