apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodePool
    listKind: NodePoolList
    singular: nodepool
    plural: nodepools
    categories: [karpenter]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.nodes}
      additionalPrinterColumns:
        - {name: NodeClass, type: string, jsonPath: .spec.template.spec.nodeClassRef.name}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Weight, type: integer, priority: 1, jsonPath: .spec.weight}
        - {name: CPU, type: string, priority: 1, jsonPath: .status.resources.cpu}
        - {name: Memory, type: string, priority: 1, jsonPath: .status.resources.memory}
      schema:
        openAPIV3Schema:
          description: Which nodes Tenon may buy, how many, and when it may give them back.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What the NodePool allows.
              type: object
              required: [template]
              x-kubernetes-validations:
                - message: replicas cannot be added or removed; make a new NodePool instead
                  rule: has(self.replicas) == has(oldSelf.replicas)
                - message: a NodePool with replicas cannot have a weight
                  rule: "!has(self.replicas) || !has(self.weight)"
                - message: a NodePool with replicas can limit only nodes
                  rule: "!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)"
              properties:
                template:
                  description: What every node of the NodePool is made from.
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      description: Copied to each NodeClaim and its Node.
                      type: object
                      properties:
                        labels:
                          description: Labels for each node, which pods may select.
                          type: object
                          maxProperties: 100
                          additionalProperties:
                            type: string
                            maxLength: 63
                            pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                          x-kubernetes-validations:
                            - message: kubernetes.io/hostname is restricted, because a node has no name until it is launched
                              rule: "self.all(key, key != 'kubernetes.io/hostname')"
                            - message: the domain karpenter.sh is restricted, apart from capacity-type
                              rule: >-
                                self.all(key, !key.matches('^([^/]*[.])?karpenter[.]sh/')
                                || key in ['karpenter.sh/capacity-type'])
                            - message: the domain karpenter.k8s.linode is restricted, apart from its well-known labels
                              rule: >-
                                self.all(key, !key.matches('^([^/]*[.])?karpenter[.]k8s[.]linode/')
                                || key.matches('^karpenter[.]k8s[.]linode/instance-(cpu|memory|disk|transfer|network-out|class|generation|gpu-name|gpu-count|accelerated-devices-count)$'))
                            - message: a label key is a name of at most 63 characters, with an optional DNS prefix and a slash before it
                              rule: >-
                                self.all(key, size(key) <= 316 && key.matches(
                                '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        annotations:
                          description: Annotations for each node.
                          type: object
                          additionalProperties: {type: string}
                    spec:
                      description: The start of each NodeClaim's spec.
                      type: object
                      required: [nodeClassRef, requirements]
                      properties:
                        nodeClassRef:
                          description: The node class with the Linode settings. Tenon ignores an object that names another group or kind.
                          type: object
                          required: [group, kind, name]
                          properties:
                            group: {description: karpenter.k8s.linode for Tenon., type: string, minLength: 1, pattern: '^[^/]*$'}
                            kind: {description: LinodeNodeClass for Tenon., type: string, minLength: 1}
                            name: {description: The name of the class., type: string, minLength: 1}
                          x-kubernetes-validations:
                            - message: nodeClassRef.group cannot be changed
                              rule: self.group == oldSelf.group
                            - message: nodeClassRef.kind cannot be changed
                              rule: self.kind == oldSelf.kind
                        requirements:
                          description: A node's labels must meet all of these. An empty list allows every instance type.
                          type: array
                          maxItems: 100
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key:
                                description: The node label that is tested.
                                type: string
                                maxLength: 316
                                pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                                x-kubernetes-validations:
                                  - message: kubernetes.io/hostname is restricted, because a node has no name until it is launched
                                    rule: "self != 'kubernetes.io/hostname'"
                                  - message: the domain karpenter.sh is restricted, apart from capacity-type
                                    rule: >-
                                      !self.matches('^([^/]*[.])?karpenter[.]sh/')
                                      || self in ['karpenter.sh/capacity-type']
                                  - message: the domain karpenter.k8s.linode is restricted, apart from its well-known labels
                                    rule: >-
                                      !self.matches('^([^/]*[.])?karpenter[.]k8s[.]linode/')
                                      || self.matches('^karpenter[.]k8s[.]linode/instance-(cpu|memory|disk|transfer|network-out|class|generation|gpu-name|gpu-count|accelerated-devices-count)$')
                              operator:
                                description: How the label is tested. Gt, Lt, Gte and Lte compare it as a whole number.
                                type: string
                                enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte]
                              values:
                                description: What the label is tested against.
                                type: array
                                items:
                                  type: string
                                  maxLength: 63
                                  pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                              minValues:
                                description: The fewest different values that must stay possible for this label when a node is planned.
                                type: integer
                                minimum: 1
                                maximum: 50
                            x-kubernetes-validations:
                              - message: the operator In needs at least one value
                                rule: "self.operator != 'In' || (has(self.values) && size(self.values) > 0)"
                              - message: the operator In needs at least as many values as minValues
                                rule: "self.operator != 'In' || !has(self.minValues) || (has(self.values) && size(self.values) >= self.minValues)"
                              - message: the operators Gt, Lt, Gte and Lte need exactly one value, a whole number from 0 up
                                rule: >-
                                  !(self.operator in ['Gt', 'Lt', 'Gte', 'Lte'])
                                  || (has(self.values) && size(self.values) == 1 && self.values[0].matches('^[0-9]{1,18}$'))
                        taints:
                          description: Taints that stay on the node. Only pods that tolerate them are planned onto it.
                          type: array
                          items: &taint
                            type: object
                            required: [key, effect]
                            properties:
                              key:
                                description: With the effect, what identifies the taint.
                                type: string
                                maxLength: 317
                                pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                              value:
                                description: What a toleration with the operator Equal must match.
                                type: string
                                pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                              effect:
                                description: What happens to pods that do not tolerate the taint.
                                type: string
                                enum: [NoSchedule, PreferNoSchedule, NoExecute]
                              timeAdded: {description: When the taint was put on., type: string, format: date-time}
                              propagation:
                                description: >-
                                  Always keeps the taint on the node; OnInitialization puts it on once. It defaults by the list
                                  that the taint is in. Needs the feature gate MachineTaintPropagation.
                                type: string
                                enum: [Always, OnInitialization]
                        startupTaints:
                          description: Taints that something else lifts once the node is set up. Pods need not tolerate them.
                          type: array
                          items: *taint
                        expireAfter:
                          description: The age at which a node is drained and deleted, such as 720h or 1h30m, or Never.
                          type: string
                          default: 720h
                          pattern: '^(Never|([0-9]+[hms])+)$'
                        terminationGracePeriod:
                          description: >-
                            The longest a drain may take. After it, pods are deleted despite disruption budgets and
                            karpenter.sh/do-not-disrupt. Without it, a drain waits as long as it must.
                          type: string
                          pattern: '^([0-9]+[hms])+$'
                disruption:
                  description: When, and how fast, Tenon may remove or replace working nodes.
                  type: object
                  default: {consolidateAfter: 0s}
                  properties:
                    consolidationPolicy:
                      description: Which nodes may go to save money. Balanced weighs the saving against the pods it moves.
                      type: string
                      default: WhenEmptyOrUnderutilized
                      enum: [WhenEmptyOrUnderutilized, WhenEmpty, Balanced]
                    consolidateAfter:
                      description: >-
                        How long a node is left alone after a pod came or went. Never keeps empty and underused
                        nodes, but drifted ones are still replaced.
                      type: string
                      default: 0s
                      pattern: '^(Never|([0-9]+[hms])+)$'
                    budgets:
                      description: Caps on how many nodes are disrupted at once. The strictest active one applies.
                      type: array
                      maxItems: 50
                      default: [{nodes: 10%}]
                      items:
                        type: object
                        x-kubernetes-validations:
                          - message: schedule and duration must be set together
                            rule: has(self.schedule) == has(self.duration)
                        properties:
                          nodes:
                            description: A count, or a percentage of the NodePool's nodes that is rounded up.
                            type: string
                            default: 10%
                            pattern: '^([0-9]+|[0-9]{1,2}%|100%)$'
                          reasons:
                            description: The kinds of disruption that the budget caps. Without it, all of them.
                            type: array
                            maxItems: 50
                            items: {type: string, enum: [Underutilized, Empty, Drifted]}
                          schedule:
                            description: When the budget becomes active, as five cron fields or a name like @daily, in UTC or the NodePool's tenon/time-zone.
                            type: string
                            pattern: '^\s*((CRON_)?TZ=\S*\s+)?(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|\S+(\s+\S+){4})\s*$'
                          duration:
                            description: How long it then stays active, in hours and minutes.
                            type: string
                            pattern: '^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$'
                limits:
                  description: The most capacity that the NodePool's nodes may have in all. The key nodes caps their count.
                  type: object
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                weight:
                  description: NodePools are tried from the highest weight down, before prices are compared. Unset counts as 0.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 100
                replicas:
                  description: Keeps this many nodes whatever pods there are. Needs the feature gate StaticCapacity.
                  type: integer
                  format: int64
                  minimum: 0
            status:
              description: What the NodePool has now.
              type: object
              properties:
                resources:
                  description: The capacity of the NodePool's nodes, without those being deleted.
                  type: object
                  additionalProperties: *quantity
                nodes: {description: How many nodes the NodePool has., type: integer, format: int64, default: 0}
                nodeClassObservedGeneration:
                  description: The generation of the node class that NodeRegistrationHealthy speaks of.
                  type: integer
                  format: int64
                conditions:
                  description: Ready, made of ValidationSucceeded and NodeClassReady; and NodeRegistrationHealthy.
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
