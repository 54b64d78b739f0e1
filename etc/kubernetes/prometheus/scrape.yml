# A job for prometheus.yml that scrapes pmud's DaemonSet. Prometheus must be allowed to list and watch its pods.
#
# pmud's labels namespace, pod and container name the workload that was measured. So this job does not attach those of
# pmud's own pod, as most jobs do, and names each target after its node.
scrape_configs:
  - job_name: pmud
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [pmud]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: pmud;metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Failed|Succeeded
        action: drop
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
