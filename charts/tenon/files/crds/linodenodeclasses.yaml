apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: linodenodeclasses.karpenter.k8s.linode
spec:
  group: karpenter.k8s.linode
  scope: Cluster
  names:
    kind: LinodeNodeClass
    listKind: LinodeNodeClassList
    singular: linodenodeclass
    plural: linodenodeclasses
    shortNames: [lnc, lncs]
    categories: [karpenter]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The Linode settings of a node. A field of the other mode keeps the class from becoming Ready.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            # No defaults here: one for an instance field would make every class invalid in lke mode.
            spec:
              description: The settings, all optional.
              type: object
              x-kubernetes-validations:
                - message: swapSize and swap_size are one setting and must agree
                  rule: "!has(self.swapSize) || !has(self.swap_size) || self.swapSize == self.swap_size"
              properties:
                tags:
                  description: >-
                    Tags for each machine. A key=value tag with a key that Tenon writes itself keeps the class from
                    becoming Ready.
                  type: array
                  items: {type: string, maxLength: 50}
                taints:
                  description: >-
                    Taints for every node of the class. A NodePool's taint of the same key and effect wins. Needs the
                    feature gate MachineTaintPropagation.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: {description: "With the effect, what identifies the taint.", type: string, minLength: 1, maxLength: 317}
                      value: {description: What a toleration with the operator Equal must match., type: string, maxLength: 63}
                      effect:
                        description: What happens to pods that do not tolerate the taint.
                        type: string
                        enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      propagation:
                        description: Always, the default, keeps the taint on the node. OnInitialization puts it on once.
                        type: string
                        enum: [Always, OnInitialization]
                kubelet:
                  description: How the kubelet is set up. In lke mode this only informs the estimate of room for pods.
                  type: object
                  x-kubernetes-validations:
                    - message: each signal in evictionSoft needs an entry in evictionSoftGracePeriod
                      rule: >-
                        !has(self.evictionSoft) || self.evictionSoft.all(signal,
                        has(self.evictionSoftGracePeriod) && signal in self.evictionSoftGracePeriod)
                    - message: each signal in evictionSoftGracePeriod needs an entry in evictionSoft
                      rule: >-
                        !has(self.evictionSoftGracePeriod) || self.evictionSoftGracePeriod.all(signal,
                        has(self.evictionSoft) && signal in self.evictionSoft)
                  properties:
                    clusterDNS:
                      description: The addresses of the cluster's DNS servers.
                      type: array
                      items: {type: string}
                    maxPods: {description: The most pods on a node., type: integer, format: int32, minimum: 0}
                    podsPerCore:
                      description: The most pods for each vCPU. 0 sets no such cap.
                      type: integer
                      format: int32
                      minimum: 0
                    kubeReserved:
                      description: Resources kept back for Kubernetes' own daemons.
                      type: object
                      additionalProperties: &reserved
                        type: string
                        pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                      x-kubernetes-validations: &reservable
                        - message: only cpu, memory, ephemeral-storage and pid can be reserved
                          rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pid'])"
                    systemReserved:
                      description: Resources kept back for the operating system.
                      type: object
                      additionalProperties: *reserved
                      x-kubernetes-validations: *reservable
                    evictionHard:
                      description: For each signal, the quantity or percentage below which pods are evicted at once.
                      type: object
                      maxProperties: 6
                      additionalProperties: &threshold
                        type: string
                        pattern: '^([+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?|([0-9]{1,2}([.][0-9]+)?|100([.]0+)?)%)$'
                      x-kubernetes-validations: &signals
                        - message: >-
                            the eviction signals are memory.available, nodefs.available, nodefs.inodesFree,
                            imagefs.available, imagefs.inodesFree and pid.available
                          rule: >-
                            self.all(signal, signal in ['memory.available', 'nodefs.available', 'nodefs.inodesFree',
                            'imagefs.available', 'imagefs.inodesFree', 'pid.available'])
                    evictionSoft:
                      description: For each signal, the level below which pods are evicted after a grace period.
                      type: object
                      maxProperties: 6
                      additionalProperties: *threshold
                      x-kubernetes-validations: *signals
                    evictionSoftGracePeriod:
                      description: For each signal of evictionSoft, how long it must last, such as 1m30s.
                      type: object
                      maxProperties: 6
                      additionalProperties:
                        type: string
                        pattern: '^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$'
                      x-kubernetes-validations: *signals
                    evictionMaxPodGracePeriod:
                      description: The most seconds that a pod gets to stop in a soft eviction.
                      type: integer
                      format: int32
                    cpuCFSQuota: {description: Whether CPU limits are enforced., type: boolean}
                lkeK8sVersion:
                  description: LKE Enterprise only. The nodes' Kubernetes version, which must be the control plane's.
                  type: string
                image:
                  description: Instance mode only. The image to deploy; linode/ubuntu22.04 when unset.
                  type: string
                authorizedKeys:
                  description: Instance mode only. Public SSH keys for root.
                  type: array
                  items: {type: string}
                authorizedUsers:
                  description: Instance mode only. Linode users whose SSH keys root accepts.
                  type: array
                  items: {type: string}
                backupsEnabled: {description: Instance mode only. Whether Linode backs the machine up., type: boolean}
                firewallID: {description: Instance mode only. The Cloud Firewall to attach., type: integer}
                vpcID: {description: Instance mode only. The VPC to join., type: integer}
                subnetID: {description: Instance mode only. The subnet of the VPC; its oldest when unset., type: integer}
                preJoinCommands:
                  description: >-
                    Instance mode only. Bash scripts that root runs in order, after the packages are installed and
                    before the machine joins. One that fails stops the join.
                  type: array
                  maxItems: 64
                  items: {type: string}
                postJoinCommands:
                  description: Instance mode only. Bash scripts that root runs in order once the machine has joined.
                  type: array
                  maxItems: 64
                  items: {type: string}
                diskEncryption:
                  description: Instance mode only. Whether the local disks are encrypted.
                  type: string
                  enum: [enabled, disabled]
                swapSize: {description: Instance mode only. The size of the swap disk in MiB; none when unset., type: integer}
                swap_size: {description: Another spelling of swapSize., type: integer}
                placementGroup:
                  description: Instance mode only. The placement group to join.
                  type: object
                  required: [id]
                  properties:
                    id: {description: The ID of the group., type: integer}
                    compliant_only: {description: Whether to fail rather than break the group's policy., type: boolean}
                configuration:
                  description: Instance mode only. The machine's configuration profile.
                  type: object
                  properties:
                    kernel: {description: The ID of the kernel to boot., type: string}
                osDisk:
                  description: Instance mode only. The root disk.
                  type: object
                  properties: &diskFields
                    diskID: {description: "Refused, since no existing disk can join a new Linode.", type: integer}
                    size:
                      description: The size of the disk, such as 40Gi.
                      x-kubernetes-int-or-string: true
                      anyOf: [{type: integer}, {type: string}]
                      pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                    label: {description: The name of the disk at Linode., type: string}
                    filesystem:
                      description: How the disk is formatted.
                      type: string
                      enum: [raw, swap, ext3, ext4, initrd]
                dataDisks:
                  description: Instance mode only. More disks, by device name.
                  type: object
                  properties:
                    sdb: &disk {description: A data disk., type: object, properties: *diskFields}
                    sdc: *disk
                    sdd: *disk
                    sde: *disk
                    sdf: *disk
                    sdg: *disk
                    sdh: *disk
                ipv6Options:
                  description: Instance mode only. IPv6 in the VPC, each setting fixed once it is set.
                  type: object
                  properties:
                    enableSLAAC:
                      description: Whether the machine gets an address by SLAAC.
                      type: boolean
                      x-kubernetes-validations: &fixed
                        - {message: an IPv6 option cannot be changed, rule: self == oldSelf}
                    enableRanges:
                      description: Whether the machine gets an IPv6 range.
                      type: boolean
                      x-kubernetes-validations: *fixed
                    isPublicIPv6:
                      description: Whether the addresses can be reached from the internet.
                      type: boolean
                      x-kubernetes-validations: *fixed
            status:
              description: Whether the class can be used.
              type: object
              properties:
                linodeImages:
                  description: The images that the class resolves to.
                  type: array
                  items:
                    type: object
                    properties:
                      id: {description: The ID of the image., type: string}
                      label: {description: Its name at Linode., type: string}
                      deprecated: {description: Whether Linode has deprecated it., type: boolean}
                      requirements:
                        description: Requirements that an instance type must meet to run the image.
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            values: {type: array, items: {type: string}}
                conditions:
                  description: Ready and ValidationSucceeded.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {description: What the condition is about., type: string, maxLength: 316}
                      status: {description: Whether the condition is met., type: string, enum: ["True", "False", Unknown]}
                      reason: {description: "Why, in one word for programs.", type: string, maxLength: 1024}
                      message: {description: "Why, for people.", type: string, maxLength: 32768}
                      lastTransitionTime: {description: When the status last changed., type: string, format: date-time}
                      observedGeneration: {description: The generation that was judged., type: integer, format: int64, minimum: 0}
