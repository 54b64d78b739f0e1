# Recording and alert rules for pmud's standing session. Add this file to rule_files.
groups:
  - name: pmud.record
    rules:
      - record: instance:pmud_ipc:ratio_rate5m
        expr: |
          sum by (instance) (rate(pmud_cpu_events_total{session="system", event="instructions"}[5m]))
            / sum by (instance) (rate(pmud_cpu_events_total{session="system", event="cycles"}[5m]))
      - record: instance_event:pmud_pressure:ratio_rate5m
        expr: sum by (instance, event) (rate(pmud_machine_seconds_total{session="system", event=~"psi.*"}[5m]))
      # Rank and sum cgroups by this one: it leaves their children out, so all of them add up to the machine's busy CPUs.
      - record: cgroup:pmud_own_cpus_busy:rate5m
        expr: sum without (event) (rate(pmud_cgroup_seconds_total{session="system", event="cpu.own"}[5m]))
      # With its descendants. A session may count both clocks, which measure the same time.
      - record: cgroup:pmud_cpus_busy:rate5m
        expr: max without (event) (rate(pmud_cgroup_seconds_total{session="system", event=~"cpu-clock|task-clock"}[5m]))
      # A cgroup that hardly ran has no IPC worth showing.
      - record: cgroup:pmud_ipc:ratio_rate5m
        expr: |
          rate(pmud_cgroup_events_total{session="system", event="instructions"}[5m])
            / ignoring (event) (rate(pmud_cgroup_events_total{session="system", event="cycles"}[5m]) > 1e6)
          or rate(pmud_cgroup_partial_events_total{session="system", event="instructions"}[5m])
            / ignoring (event) (rate(pmud_cgroup_partial_events_total{session="system", event="cycles"}[5m]) > 1e6)
      - record: cgroup_event:pmud_stalled:ratio_rate5m
        expr: rate(pmud_cgroup_seconds_total{session="system", event=~"psi\\..*\\.some|cpu\\.throttled"}[5m])
      # How many of a cgroup's threads were waiting for a CPU, by what they waited behind. The causes add up.
      - record: cgroup_cause:pmud_cpu_waiting:rate5m
        expr: |
          sum without (event) (label_replace(
            rate(pmud_cgroup_seconds_total{session="system", event=~"cpu\\.wait_.*"}[5m]), "cause", "$1", "event", "cpu.wait_(.*)"))

  # A container does not also alert as its pod and its slices.
  - name: pmud.workloads
    rules:
      - alert: CgroupStalled
        expr: cgroup_event:pmud_stalled:ratio_rate5m{event=~"psi.*", workload!=""} > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} on {{ $labels.instance }} waits {{ $value | humanizePercentage }} of the time ({{ $labels.event }})"
          description: "On that machine, this says why: pmuctl blame --since -15m --cgroup '{{ $labels.cgroup }}'"
      # A cgroup that uses many CPUs always waits a little, so the wait is also set against its CPU time.
      - alert: CgroupCrowdedOut
        expr: |
          cgroup_cause:pmud_cpu_waiting:rate5m{cause="neighbours", workload!=""} > 0.25
            > ignoring (cause) group_left cgroup:pmud_cpus_busy:rate5m / 4
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} on {{ $labels.instance }} waits behind its neighbours for {{ $value | humanize }} s each second"
          description: "On that machine, this names them: pmuctl blame --since -15m --cgroup '{{ $labels.cgroup }}'"
      # A quota may be set inside a workload, as crun does, and the workload's own series does not show that.
      - alert: CgroupThrottled
        expr: cgroup_event:pmud_stalled:ratio_rate5m{event="cpu.throttled", cgroup!~".*([.]slice|/pod[0-9a-f-]{32,})"} > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.name $labels.cgroup }} on {{ $labels.instance }} is held back by a CPU quota {{ $value | humanizePercentage }} of the time"
          description: "On that machine, this says whose quota: pmuctl blame --since -15m --cgroup '{{ $labels.cgroup }}'"

  - name: pmud.health
    rules:
      - alert: PmudNotRecording
        expr: pmud_build_info unless on (instance) (rate(pmud_readings_total{session="system"}[5m]) > 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The session 'system' is not running on {{ $labels.instance }}"
      - alert: PmudStoreFailing
        expr: pmud_store_failing == 1 or increase(pmud_store_dropped_intervals_total[10m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "pmud on {{ $labels.instance }} is losing history; 'pmuctl status' says why"
      - alert: PmudSeriesDropped
        expr: pmud_series_dropped > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "pmud on {{ $labels.instance }} leaves {{ $value }} series out; raise max-series"
      - alert: PmudTicksLate
        expr: rate(pmud_late_ticks_total[10m]) > 0.1 * rate(pmud_readings_total[10m])
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Over a tenth of the ticks of '{{ $labels.session }}' on {{ $labels.instance }} are late"
      - alert: PmudCountersShared
        expr: avg_over_time(pmud_coverage_ratio{session="system"}[10m]) < 0.5
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.event }} on {{ $labels.instance }} is mostly not counted; 'pmuctl doctor' shows who else counts, and what a read costs"
