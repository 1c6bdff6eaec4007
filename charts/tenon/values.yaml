# Required: settings.clusterName, and either apiToken or credentialsSecretRef.
# The values of the Go provider's chart keep their names. An empty setting leaves the worker's own default.

# These four go into the Secret karpl-credentials. The token needs lke:read_write and linodes:read_write.
apiToken: ""
apiURL: https://api.linode.com
apiVersion: v4beta
# Required in instance mode. In lke mode the region is the cluster's.
region: ""
# A Secret of your own in place of karpl-credentials. It holds LINODE_TOKEN, and may hold LINODE_URL,
# LINODE_API_VERSION and CLUSTER_REGION. apiURL and apiVersion are then not used.
credentialsSecretRef: ""

settings:
  # The LKE cluster's label. In instance mode, any name for the cluster.
  clusterName: ""
  # lke or instance.
  mode: lke
  # Decide and report, but change nothing. The worker then gets no permission to write.
  observeOnly: false
  # What a new machine joins in instance mode. Discovered if empty.
  clusterEndpoint: ""
  clusterCABundle: ""
  batchIdleDuration: 1s
  batchMaxDuration: 10s
  vmMemoryOverheadPercent: 0.075
  # The most nodes in the cluster. The default is the tier's cap.
  maxNodes: null
  # The most dollars an hour that Tenon's nodes may cost, such as 2.50.
  maxHourlyPrice: null
  # How soon a consolidation that buys machines must repay their first hour.
  consolidationPayback: 6h
  preferencePolicy: Respect
  minValuesPolicy: Strict
  # If false, Tenon buys nodes for ResourceClaims on whole GPUs.
  ignoreDRARequests: true
  # false never writes a pod's status.nominatedNodeName. Pods then land on their planned nodes less often.
  nominatePods: true
  disableDryRun: false
  # Leaves out the metrics that have a series for each node.
  disableClusterStateObservability: false
  # Seconds for one call to Linode.
  linodeClientTimeout: null
  # Waits by name, such as {registration_deadline: 20m}.
  timing: {}
  # Each gate also grants the permissions that it needs.
  featureGates:
    nodeRepair: false
    nodeOverlay: false
    staticCapacity: false
    capacityBuffer: false
    predictionEnabled: false
    machineTaintPropagation: false

logLevel: info
logOutputPaths: [stdout]

crds:
  # The CRDs are upgraded with the chart and stay when it is uninstalled. false leaves them to you.
  install: true

# Who is bound to the roles RELEASE-viewer and RELEASE-operator, such as [{kind: Group, name: on-call}].
access:
  # May run `tenon status` and `tenon why`.
  viewers: []
  # May also run `tenon pause`, `resume`, `replace` and `migrate`.
  operators: []

controller:
  image:
    # No image is published, and this name resolves nowhere: build one and name it here.
    repository: registry.invalid/tenon
    # The default is the chart's appVersion.
    tag: ""
    digest: ""
  # An entry here replaces the chart's variable of the same name.
  env: []
  envFrom: []
  # No memory limit, since the worker's watches grow with the cluster.
  resources:
    requests: {cpu: 200m, memory: 384Mi}
  extraVolumeMounts: []
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081

# For the workers. One of them leads, and the others stand by.
replicas: 2
revisionHistoryLimit: 10
strategy:
  rollingUpdate: {maxUnavailable: 1}
podDisruptionBudget:
  maxUnavailable: 1
serviceAccount:
  create: true
  name: ""
  annotations: {}
additionalClusterRoleRules: []
podLabels: {}
podAnnotations: {}
podSecurityContext:
  fsGroup: 65532
terminationGracePeriodSeconds: 30
hostNetwork: false
dnsPolicy: ""
dnsConfig: {}
extraVolumes: []
# A constraint with no labelSelector selects the workers.
topologySpreadConstraints: []

# For every pod, Temporal's too.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# Whatever nodeAffinity says, no pod runs on a node that has the label karpenter.sh/nodepool.
# The pod rules apply to the workers alone, and one with no labelSelector selects them.
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm: {topologyKey: kubernetes.io/hostname}
priorityClassName: system-cluster-critical
imagePullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}

temporal:
  # The bundled server, UI and PostgreSQL. For a Temporal of your own, set false and external.address.
  enabled: true
  # One Temporal namespace serves one cluster. The bundled server creates it.
  namespace: default
  taskQueue: tenon

  external:
    # host:port
    address: ""
    # An API key, or a Secret of your own that holds one as TEMPORAL_API_KEY.
    apiKey: ""
    apiKeySecretRef: ""
    tls:
      # On by itself with an API key or any of the three below.
      enabled: null
      # A Secret with ca.crt, for a private authority.
      caSecretRef: ""
      # A Secret with tls.crt and tls.key.
      clientCertSecretRef: ""
      serverName: ""

  # How long the bundled server keeps closed workflows.
  retentionDays: 30
  server:
    # Raise the tag by one minor version at a time. The tools that migrate the schema take the same tag.
    image: {repository: docker.io/temporalio/server, tag: 1.31.2}
    toolsRepository: docker.io/temporalio/admin-tools
    resources:
      requests: {cpu: 200m, memory: 512Mi}
    # Temporal's dynamic configuration.
    dynamicConfig:
      frontend.enableServerVersionCheck: [{value: false}]
      # The default of 20 makes each step of a launch wait its turn.
      history.transferProcessorMaxPollRPS: [{value: 1000}]
  ui:
    enabled: true
    # false lets anyone who reaches the UI signal and terminate workflows.
    readOnly: true
    image: {repository: docker.io/temporalio/ui, tag: 2.52.0}
    resources:
      requests: {cpu: 10m, memory: 64Mi}
  postgresql:
    # A Debian variant, whose user is 999. A volume is tied to the major version that made it.
    image: {repository: docker.io/library/postgres, tag: 16.14-bookworm}
    # A Secret of your own that holds `password`. Set it wherever the chart is rendered without a cluster, as by Argo CD.
    passwordSecretRef: ""
    storage:
      # Neither can be changed here after the first install.
      size: 20Gi
      className: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}

networkPolicy:
  # Only the workers and the UI reach Temporal, only Temporal its database, and no pod the UI.
  enabled: true
  # More NetworkPolicy peers that may reach Temporal, or its UI. Neither asks who is calling.
  temporalFrom: []
  uiFrom: []

tracing:
  # An OTLP endpoint, such as http://otel-collector.monitoring:4318. Other OTEL_* variables go in controller.env.
  endpoint: ""
  protocol: ""
  # A Secret that holds OTEL_EXPORTER_OTLP_HEADERS.
  headersSecretRef: ""

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  # More fields for the endpoint, such as interval or relabelings.
  endpointConfig: {}
prometheusRule:
  enabled: false
  additionalLabels: {}
  # Where your copy of this page is served. Each alert's runbook_url is this, with the alert's name as the anchor.
  runbookUrl: docs/guides/runbook.md

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  # The default is the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
