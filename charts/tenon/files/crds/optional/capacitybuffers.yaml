apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: CapacityBuffer
    listKind: CapacityBufferList
    singular: capacitybuffer
    plural: capacitybuffers
    shortNames: [cb]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Strategy, type: string, jsonPath: .spec.provisioningStrategy}
        - {name: PodTemplate, type: string, jsonPath: .status.podTemplateRef.name}
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: ConditionsType, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioning")].type'}
        - {name: ConditionsStatus, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioning")].status'}
        - {name: ConditionsReason, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioning")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Keeps room ready for pods that do not exist yet. Needs the feature gate CapacityBuffer.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The shape of the pods, and how many.
              type: object
              x-kubernetes-validations:
                - message: podTemplateRef and scalableRef cannot both be set
                  rule: "!(has(self.podTemplateRef) && has(self.scalableRef))"
                - message: a podTemplateRef needs replicas or limits
                  rule: "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)"
              properties:
                provisioningStrategy:
                  description: How the room is kept. Tenon knows only the default, which is on running nodes.
                  type: string
                  default: buffer.x-k8s.io/active-capacity
                podTemplateRef:
                  description: A PodTemplate in this namespace that gives the pods' shape.
                  type: object
                  required: [name]
                  properties:
                    name: {description: The PodTemplate's name., type: string, minLength: 1}
                scalableRef:
                  description: A workload in this namespace that gives the pods' shape.
                  type: object
                  required: [kind, name]
                  properties:
                    apiGroup: {description: "The workload's group, apps.", type: string}
                    kind: {description: "Deployment, StatefulSet or ReplicaSet.", type: string, minLength: 1}
                    name: {description: The workload's name., type: string, minLength: 1}
                replicas: {description: How many pods to keep room for., type: integer, format: int32, minimum: 0}
                percentage:
                  description: The same as a share of the workload's replicas, rounded up. The larger of the two counts.
                  type: integer
                  format: int32
                  minimum: 0
                limits:
                  description: The most that the pods may request in all. Given alone, it is filled.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
            status:
              description: What the spec comes to, and whether the room is there.
              type: object
              properties:
                podTemplateRef:
                  description: The PodTemplate in use.
                  type: object
                  properties:
                    name: {description: The PodTemplate's name., type: string}
                podTemplateGeneration: {description: The generation of it that was read., type: integer, format: int64}
                replicas: {description: How many pods room is wanted for., type: integer, format: int32}
                provisioningStrategy: {description: The strategy that was read., type: string}
                conditions:
                  description: ReadyForProvisioning, and Provisioning, whose message gives the price.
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
