apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodeOverlay
    listKind: NodeOverlayList
    singular: nodeoverlay
    plural: nodeoverlays
    shortNames: [overlays]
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
        - {name: Weight, type: integer, priority: 1, jsonPath: .spec.weight}
      schema:
        openAPIV3Schema:
          description: >-
            Changes the price or the extended resources that Tenon assumes for some instance types. It changes
            neither the bill nor the nodes. Needs the feature gate NodeOverlays.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which instance types change, and how.
              type: object
              x-kubernetes-validations:
                - message: price and priceAdjustment cannot both be set
                  rule: "!(has(self.price) && has(self.priceAdjustment))"
              properties:
                requirements:
                  description: The overlay applies to the instance types that meet all of these, or to every type if there are none.
                  default: []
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
                    x-kubernetes-validations:
                      - message: the operators In and NotIn need at least one value
                        rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                      - message: the operators Gt, Lt, Gte and Lte need exactly one value, a whole number from 0 up
                        rule: >-
                          !(self.operator in ['Gt', 'Lt', 'Gte', 'Lte'])
                          || (has(self.values) && size(self.values) == 1 && self.values[0].matches('^[0-9]{1,18}$'))
                price:
                  description: The hourly price to assume instead of Linode's, such as "0.05".
                  type: string
                  pattern: '^[0-9]+([.][0-9]+)?$'
                priceAdjustment:
                  description: A signed amount or percentage to add to Linode's price, such as "+0.01" or "-15%".
                  type: string
                  pattern: '^([-+][0-9]+([.][0-9]+)?|[+][0-9]+([.][0-9]+)?%|-[0-9]{1,2}([.][0-9]+)?%|-100%)$'
                capacity:
                  description: Extended resources that something on the node will advertise.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                  x-kubernetes-validations:
                    - message: cpu, memory, ephemeral-storage and pods come from the instance type and cannot be overlaid
                      rule: "!['cpu', 'memory', 'ephemeral-storage', 'pods'].exists(name, name in self)"
                weight:
                  description: Where overlays set the same thing, the highest weight wins. Unset counts as 0.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 10000
            status:
              description: Whether the overlay is in use.
              type: object
              properties:
                conditions:
                  description: Ready and ValidationSucceeded, which are False for an invalid or conflicting overlay.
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
