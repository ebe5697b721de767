---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    duck.knative.dev/addressable: "true"
    knative.dev/crd-install: "true"
  name: kafkasinks.eventing.knative.dev
spec:
  group: eventing.knative.dev
  names:
    categories:
    - all
    - knative
    - eventing
    kind: KafkaSink
    listKind: KafkaSinkList
    plural: kafkasinks
    singular: kafkasink
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.address.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: KafkaSink is an Addressable that writes the CloudEvents it receives
          to a Kafka topic.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: KafkaSinkSpec is a KafkaSink's spec.
            properties:
              auth:
                description: Auth names the Secret, in the sink's namespace, with
                  the cluster's credentials.
                properties:
                  secret:
                    description: SecretSource refers to a Secret.
                    properties:
                      ref:
                        description: SecretReference names a Secret.
                        properties:
                          name:
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                type: object
              bootstrapServers:
                description: BootstrapServers are brokers as host:port. An entry can
                  be a comma-separated list.
                items:
                  maxLength: 4096
                  type: string
                  x-kubernetes-validations:
                  - message: 'is not a broker''s address: write host:port, such as
                      kafka:9092'
                    rule: self.matches(r'^(\s*((PLAINTEXT://)?([^\s,/@:\[\]]+|\[[^\s,/@\[\]]+\]):0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?\s*(,|$))+$')
                maxItems: 100
                type: array
                x-kubernetes-validations:
                - message: must contain at least one host:port
                  rule: self.exists(entry, entry.contains(':'))
              contentMode:
                default: binary
                description: ContentMode is the CloudEvents content mode of the records.
                enum:
                - binary
                - structured
                type: string
              numPartitions:
                description: NumPartitions is the number of partitions. A missing
                  topic is created if replicationFactor is also set.
                format: int32
                minimum: 1
                type: integer
              replicationFactor:
                description: ReplicationFactor is the number of replicas. A missing
                  topic is created if numPartitions is also set.
                format: int32
                maximum: 32767
                minimum: 1
                type: integer
              topic:
                description: Topic is the topic to write to.
                maxLength: 249
                pattern: ^[a-zA-Z0-9._-]+$
                type: string
                x-kubernetes-validations:
                - message: is not a valid topic name
                  rule: self != '.' && self != '..'
                - message: 'has a reserved suffix: choose another name'
                  rule: '!self.endsWith(''.relay-queue'') && !self.endsWith(''.relay-retry'')
                    && !self.endsWith(''.outcomes'') && !self.endsWith(''.dead-letter-archive'')'
            required:
            - bootstrapServers
            - topic
            type: object
            x-kubernetes-validations:
            - fieldPath: .topic
              message: is immutable
              rule: has(self.topic) == has(oldSelf.topic) && (!has(self.topic) ||
                self.topic == oldSelf.topic)
            - fieldPath: .numPartitions
              message: is immutable
              rule: has(self.numPartitions) == has(oldSelf.numPartitions) && (!has(self.numPartitions)
                || self.numPartitions == oldSelf.numPartitions)
            - fieldPath: .replicationFactor
              message: is immutable
              rule: has(self.replicationFactor) == has(oldSelf.replicationFactor)
                && (!has(self.replicationFactor) || self.replicationFactor == oldSelf.replicationFactor)
          status:
            description: AddressableStatus is the status of a KafkaSink, and the part
              of a Relay's that makes it a Knative Addressable.
            properties:
              address:
                description: |-
                  Address is a single Addressable address.
                  If Addresses is present, Address will be ignored by clients.
                properties:
                  CACerts:
                    description: |-
                      CACerts is the Certification Authority (CA) certificates in PEM format
                      according to https://www.rfc-editor.org/rfc/rfc7468.
                    type: string
                  audience:
                    description: Audience is the OIDC audience for this address.
                    type: string
                  name:
                    description: Name is the name of the address.
                    type: string
                  url:
                    type: string
                type: object
              addresses:
                description: |-
                  Addresses is a list of addresses for different protocols (HTTP and HTTPS)
                  If Addresses is present, Address must be ignored by clients.
                items:
                  description: |-
                    Addressable provides a generic mechanism for a custom resource
                    definition to indicate a destination for message delivery.

                    Addressable is the schema for the destination information. This is
                    typically stored in the object's `status`, as this information may
                    be generated by the controller.
                  properties:
                    CACerts:
                      description: |-
                        CACerts is the Certification Authority (CA) certificates in PEM format
                        according to https://www.rfc-editor.org/rfc/rfc7468.
                      type: string
                    audience:
                      description: Audience is the OIDC audience for this address.
                      type: string
                    name:
                      description: Name is the name of the address.
                      type: string
                    url:
                      type: string
                  type: object
                type: array
              annotations:
                additionalProperties:
                  type: string
                description: |-
                  Annotations is additional Status fields for the Resource to save some
                  additional State as well as convey more information to the user. This is
                  roughly akin to Annotations on any k8s resource, just the reconciler conveying
                  richer information outwards.
                type: object
              conditions:
                description: Conditions the latest available observations of a resource's
                  current state.
                items:
                  description: |-
                    Condition defines a readiness condition for a Knative resource.
                    See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties
                  properties:
                    lastTransitionTime:
                      description: |-
                        LastTransitionTime is the last time the condition transitioned from one status to another.
                        We use VolatileTime in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: |-
                        Severity with which to treat failures of this type of condition.
                        When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: Status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: Type of condition.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: |-
                  ObservedGeneration is the 'Generation' of the Service that
                  was last processed by the controller.
                format: int64
                type: integer
              policies:
                description: Policies are the ready EventPolicies that apply.
                items:
                  description: AppliedPolicy names an EventPolicy.
                  properties:
                    apiVersion:
                      type: string
                    name:
                      type: string
                  required:
                  - apiVersion
                  - name
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
