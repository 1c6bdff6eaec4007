apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodeClaim
    listKind: NodeClaimList
    singular: nodeclaim
    plural: nodeclaims
    categories: [karpenter]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: '.metadata.labels.node\.kubernetes\.io/instance-type'}
        - {name: Capacity, type: string, jsonPath: '.metadata.labels.karpenter\.sh/capacity-type'}
        - {name: Zone, type: string, jsonPath: '.metadata.labels.topology\.kubernetes\.io/zone'}
        - {name: Node, type: string, jsonPath: .status.nodeName}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: ImageID, type: string, priority: 1, jsonPath: .status.imageID}
        - {name: ID, type: string, priority: 1, jsonPath: .status.providerID}
        - {name: NodePool, type: string, priority: 1, jsonPath: '.metadata.labels.karpenter\.sh/nodepool'}
        - {name: NodeClass, type: string, priority: 1, jsonPath: .spec.nodeClassRef.name}
        - {name: Drifted, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Drifted")].status'}
      schema:
        openAPIV3Schema:
          description: The request for one node, and the record of its life. Deleting it drains and removes the node.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The node that is asked for.
              type: object
              required: [nodeClassRef, requirements]
              x-kubernetes-validations:
                - message: the spec of a NodeClaim cannot be changed
                  rule: self == oldSelf
              properties:
                nodeClassRef:
                  description: The node class with the Linode settings. Tenon ignores an object that names another group or kind.
                  type: object
                  required: [group, kind, name]
                  properties:
                    group: {description: karpenter.k8s.linode for Tenon., type: string, minLength: 1, pattern: '^[^/]*$'}
                    kind: {description: LinodeNodeClass for Tenon., type: string, minLength: 1}
                    name: {description: The name of the class., type: string, minLength: 1}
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
                          - message: the domain karpenter.sh is restricted, apart from nodepool and capacity-type
                            rule: >-
                              !self.matches('^([^/]*[.])?karpenter[.]sh/')
                              || self in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool']
                          - message: the domain karpenter.k8s.linode is restricted, apart from linodenodeclass and its well-known labels
                            rule: >-
                              !self.matches('^([^/]*[.])?karpenter[.]k8s[.]linode/')
                              || self == 'karpenter.k8s.linode/linodenodeclass'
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
                resources:
                  description: The room that the node must have.
                  type: object
                  properties:
                    requests:
                      description: What the pods planned for the node ask for in all, DaemonSets included.
                      type: object
                      additionalProperties: &quantity
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
            status:
              description: The node that was launched.
              type: object
              properties:
                nodeName: {description: "The name of the Node, once it has registered.", type: string}
                providerID: {description: "The machine, as linode://<instance id>.", type: string}
                imageID: {description: The image that the machine runs., type: string}
                capacity:
                  description: The resources that the node is expected to have.
                  type: object
                  additionalProperties: *quantity
                allocatable:
                  description: The part of the capacity that is expected to be left for pods.
                  type: object
                  additionalProperties: *quantity
                lastPodEventTime:
                  description: When a pod last came or went. consolidateAfter counts from here.
                  type: string
                  format: date-time
                conditions:
                  description: Ready, made of Launched, Registered and Initialized; and the steps of drift and deletion.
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
