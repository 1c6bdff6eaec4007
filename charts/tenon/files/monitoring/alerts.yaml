# For a Prometheus that scrapes one cluster. docs/reference/observability.md describes the metrics.
# Where a rule waits long, max_over_time bridges the gap while another replica takes over the cluster's gauges.
groups:
  - name: tenon.worker
    rules:
      - alert: TenonDown
        expr: absent(tenon_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Tenon worker is being scraped
          description: If none runs, pending pods get no nodes. The last line of a worker's log says why it stopped.
          runbook_url: docs/guides/runbook.md#tenondown
      - alert: TenonTemporalDown
        expr: max(max_over_time(tenon_temporal_up[2m])) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Temporal answers no Tenon worker
          description: Nodes keep running, but none is launched or removed.
          runbook_url: docs/guides/runbook.md#tenontemporaldown
      - alert: TenonKubernetesUnreachable
        expr: max(tenon_kubernetes_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Tenon worker can watch Kubernetes
          description: Nothing is decided until the watches are back. `tenon doctor` checks access and permissions.
          runbook_url: docs/guides/runbook.md#tenonkubernetesunreachable
      - alert: TenonSchedulingStalled
        expr: |
          max(tenon_temporal_up) == 1 and max(tenon_standing_by) == 0
          unless time() - max(max_over_time(tenon_last_round_timestamp_seconds[5m])) < 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tenon has not run scheduling for ten minutes
          description: The workflow `scheduling` in the Temporal UI shows the step that is being retried, and why.
          runbook_url: docs/guides/runbook.md#tenonschedulingstalled
      - alert: TenonStepFailing
        expr: max by (step) (tenon_step_failing_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: The step {{ $labels.step }} has been failing for over ten minutes
          description: "`tenon status` names the object, and gives the error in the server's own words."
          runbook_url: docs/guides/runbook.md#tenonstepfailing
      - alert: TenonStandingBy
        expr: max(tenon_standing_by) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenon stands by for another Karpenter
          description: Another controller holds the leader lease. Stop it, and Tenon takes over by itself.
          runbook_url: docs/guides/runbook.md#tenonstandingby

  - name: tenon.nodes
    rules:
      - alert: TenonPodsUnschedulable
        expr: max(max_over_time(karpenter_scheduler_unschedulable_pods_count[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No NodePool can run {{ $value }} pending pods
          description: "`tenon why pod/NAME` says what stands in the way."
          runbook_url: docs/guides/runbook.md#tenonpodsunschedulable
      - alert: TenonLaunchesFailing
        expr: |
          sum by (nodepool) (
            increase(karpenter_nodeclaims_disrupted_total{reason=~".*_timeout|launch_failed|insufficient_capacity"}[1h])
          ) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Three or more launches of NodePool {{ $labels.nodepool }} failed within an hour
          description: The Warning events of its NodeClaims give the causes.
          runbook_url: docs/guides/runbook.md#tenonlaunchesfailing
      - alert: TenonBreakerOpen
        expr: max by (nodepool, breaker) (max_over_time(tenon_nodepool_breaker_open[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: Repeated failures have stopped {{ $labels.breaker }} in NodePool {{ $labels.nodepool }}
          description: "`tenon status` gives the last failure. Fix the cause, then run `tenon resume --node-pool NAME`."
          runbook_url: docs/guides/runbook.md#tenonbreakeropen
      - alert: TenonNodePoolUnusable
        expr: |
          max by (nodepool, condition) (
            max_over_time(tenon_nodepool_condition_false{condition=~"ValidationSucceeded|NodeClassReady"}[2m])
          ) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} can launch nothing, as {{ $labels.condition }} is False
          description: "`tenon status` says why."
          runbook_url: docs/guides/runbook.md#tenonnodepoolunusable
      - alert: TenonNodePoolNearLimit
        expr: max by (nodepool, resource_type) (karpenter_nodepools_usage / karpenter_nodepools_limit) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} uses over 90% of its limit on {{ $labels.resource_type }}
          description: At the limit, its pods stay pending.
          runbook_url: docs/guides/runbook.md#tenonnodepoolnearlimit
      - alert: TenonClusterNearMaxNodes
        expr: max(karpenter_cluster_state_node_count) / max(tenon_max_nodes) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cluster has over 90% of MAX_NODES
          description: At the limit, pods stay pending and no node can be replaced.
          runbook_url: docs/guides/runbook.md#tenonclusternearmaxnodes
      - alert: TenonRemovalStuck
        expr: max by (nodepool) (tenon_nodepool_longest_removal_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node of NodePool {{ $labels.nodepool }} has been leaving for over an hour
          description: It is still billed. `tenon why nodeclaim/NAME` says what it waits for.
          runbook_url: docs/guides/runbook.md#tenonremovalstuck
      - alert: TenonPausedForADay
        expr: max by (nodepool) (max_over_time(tenon_nodepool_paused[5m])) == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: Disruption of NodePool {{ $labels.nodepool }} has been paused for a day
          description: Its empty nodes are still billed. `tenon status` gives the reason, and `tenon resume` ends it.
          runbook_url: docs/guides/runbook.md#tenonpausedforaday

  - name: tenon.linode
    rules:
      - alert: TenonLinodeRefusesAccount
        expr: sum(increase(karpenter_cloudprovider_errors_total{error="AccountError"}[10m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Linode refuses the token, or the account has reached its limit
          description: "`tenon doctor` checks the token. Only Linode's support can raise a limit."
          runbook_url: docs/guides/runbook.md#tenonlinoderefusesaccount
      - alert: TenonLinodeFailing
        expr: |
          sum(rate(tenon_linode_requests_total{code=~"0|408|5.."}[10m]))
          / sum(rate(tenon_linode_requests_total[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of Tenon's requests to Linode fail
          description: Launches and deletions are retried, and so are slow.
          runbook_url: docs/guides/runbook.md#tenonlinodefailing
      - alert: TenonLinodeThrottling
        expr: sum(increase(tenon_linode_throttled_total{source="linode"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Linode keeps asking Tenon to wait
          description: Linode is in maintenance, or other programs are using up the same rate limit.
          runbook_url: docs/guides/runbook.md#tenonlinodethrottling
      - alert: TenonOrphanedMachines
        expr: max(max_over_time(tenon_orphaned_machines[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} machines that Tenon bought have lost their NodeClaims, and are still billed"
          description: The workflow `housekeeping` names each and says what to do.
          runbook_url: docs/guides/runbook.md#tenonorphanedmachines
      - alert: TenonLeftoverMachines
        expr: max(max_over_time(tenon_leftover_machines[5m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} machines of shared LKE pools have no NodeClaim, and are still billed"
          description: Tenon never deletes these. `tenon doctor` gives the command for each.
          runbook_url: docs/guides/runbook.md#tenonleftovermachines
      - alert: TenonDuplicateMachineRemoved
        expr: max(tenon_duplicates_removed_total) > max(tenon_duplicates_removed_total offset 1h)
        labels: {severity: info}
        annotations:
          summary: A create call finished late, and Tenon removed the duplicate machine
          description: If this repeats, lengthen `settle` in TENON_TIMING.
          runbook_url: docs/guides/runbook.md#tenonduplicatemachineremoved

  # The kubelet's metrics. The chart names its own claim here, and leaves the group out with an external Temporal.
  - name: tenon.database
    rules:
      - alert: TenonDatabaseVolumeFilling
        expr: |
          min by (namespace, persistentvolumeclaim) (
            kubelet_volume_stats_available_bytes{namespace="kube-system",persistentvolumeclaim="data-tenon-postgresql-0"}
            / kubelet_volume_stats_capacity_bytes
          ) < 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The volume of Temporal's database is over 80% full
          description: Once it is full, no node is launched or removed. Enlarge the PersistentVolumeClaim {{ $labels.persistentvolumeclaim }}.
          runbook_url: docs/guides/runbook.md#tenondatabasevolumefilling
