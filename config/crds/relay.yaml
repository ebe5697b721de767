---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    duck.knative.dev/addressable: "true"
    knative.dev/crd-install: "true"
  name: relaies.kafkasink.dev
spec:
  group: kafkasink.dev
  names:
    categories:
    - all
    - knative
    - eventing
    kind: Relay
    listKind: RelayList
    plural: relaies
    shortNames:
    - relays
    singular: relay
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.address.url
      name: URL
      type: string
    - jsonPath: .status.backlog
      name: Backlog
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.paused
      name: Paused
      priority: 1
      type: boolean
    - jsonPath: .status.subscriberUri
      name: Subscriber
      priority: 1
      type: string
    - jsonPath: .status.retrySchedule
      name: Retries
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Relay is an Addressable that delivers CloudEvents to a subscriber, retries them, and dead-letters those that keep
          failing.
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
            description: RelaySpec is a Relay's spec.
            properties:
              delivery:
                description: DeliverySpec is Knative's DeliverySpec, extended with
                  backoffMax. Each unset field has its own default.
                properties:
                  backoffDelay:
                    default: PT0.2S
                    description: BackoffDelay is the delay before the first retry.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - messageExpression: '''is not an ISO 8601 duration: write ''
                        + (self.matches(r''^\d+(\.\d+)?[hms]$'') ? ''PT'' + self.upperAscii()
                        : ''a value such as PT0.2S, PT30S, PT5M or PT1H'')'
                      rule: size(self) == 0 || self != 'P' && !self.endsWith('T')
                        && self.matches(r'^P(\d+(\.\d+)?Y)?(\d+(\.\d+)?M)?(\d+(\.\d+)?W)?(\d+(\.\d+)?D)?(T(\d+(\.\d+)?H)?(\d+(\.\d+)?M)?(\d+(\.\d+)?S)?)?$')
                    - message: must be at most a year
                      rule: '!self.matches(''^P[0-9.YMWD]*(T([0-9.]+[HMS])+)?$'')
                        || self.find(''^[^T]*'').findAll(r''\d+(\.\d+)?[YMWD]'').map(part,
                        double(part.find(''[0-9.]+'')) * {''Y'': 365.0, ''M'': 30.0,
                        ''W'': 7.0, ''D'': 1.0}[part.find(''[YMWD]'')]).sum() + (self.contains(''T'')
                        ? double(duration(self.find(''[^T]*$'').lowerAscii()).getSeconds())
                        / 86400.0 : 0.0) <= 366.0'
                  backoffMax:
                    description: BackoffMax is the maximum delay between attempts.
                      It defaults to PT1H, or to backoffDelay if that is longer.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least PT0.001S
                      rule: '!self.matches(r''^P([0.]+[YMWD])*(T([0.]+[HM])*(0+(\.000\d*|\.0+)?S)?)?$'')'
                    - messageExpression: '''is not an ISO 8601 duration: write ''
                        + (self.matches(r''^\d+(\.\d+)?[hms]$'') ? ''PT'' + self.upperAscii()
                        : ''a value such as PT0.2S, PT30S, PT5M or PT1H'')'
                      rule: size(self) == 0 || self != 'P' && !self.endsWith('T')
                        && self.matches(r'^P(\d+(\.\d+)?Y)?(\d+(\.\d+)?M)?(\d+(\.\d+)?W)?(\d+(\.\d+)?D)?(T(\d+(\.\d+)?H)?(\d+(\.\d+)?M)?(\d+(\.\d+)?S)?)?$')
                    - message: must be at most a year
                      rule: '!self.matches(''^P[0-9.YMWD]*(T([0-9.]+[HMS])+)?$'')
                        || self.find(''^[^T]*'').findAll(r''\d+(\.\d+)?[YMWD]'').map(part,
                        double(part.find(''[0-9.]+'')) * {''Y'': 365.0, ''M'': 30.0,
                        ''W'': 7.0, ''D'': 1.0}[part.find(''[YMWD]'')]).sum() + (self.contains(''T'')
                        ? double(duration(self.find(''[^T]*$'').lowerAscii()).getSeconds())
                        / 86400.0 : 0.0) <= 366.0'
                  backoffPolicy:
                    default: exponential
                    enum:
                    - exponential
                    - linear
                    type: string
                  deadLetterSink:
                    description: DeadLetterSink is a ref to a KafkaSink in this namespace.
                      The Relay stores its events in that sink's Kafka cluster.
                    properties:
                      CACerts:
                        description: CACerts are the PEM certificates of the certificate
                          authorities to trust.
                        pattern: '-----BEGIN CERTIFICATE-----'
                        type: string
                      audience:
                        description: Audience is the audience of the OIDC token to
                          send.
                        type: string
                      ref:
                        description: Reference names a Kubernetes resource.
                        properties:
                          address:
                            description: Address selects one of the Addressable's
                              addresses by name.
                            maxLength: 253
                            type: string
                          apiVersion:
                            maxLength: 320
                            minLength: 1
                            type: string
                          group:
                            maxLength: 253
                            type: string
                          kind:
                            maxLength: 63
                            minLength: 1
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            maxLength: 63
                            type: string
                        required:
                        - apiVersion
                        - kind
                        - name
                        type: object
                      uri:
                        maxLength: 8192
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: must be a ref to a KafkaSink, and nothing else
                      rule: has(self.ref) && !has(self.uri) && !has(self.CACerts)
                        && !has(self.audience)
                    - fieldPath: .ref
                      message: must have apiVersion eventing.knative.dev/v1alpha1
                        and kind KafkaSink
                      rule: '!has(self.ref) || self.ref.apiVersion == ''eventing.knative.dev/v1alpha1''
                        && self.ref.kind == ''KafkaSink'''
                    - message: is immutable
                      rule: '!has(self.ref) || self.ref.name == oldSelf.ref.name'
                    - message: must have a ref, or a uri that is an absolute URL and
                        starts with http:// or https://
                      rule: has(self.ref) || has(self.uri) && isURL(self.uri) && url(self.uri).getScheme()
                        in ['http', 'https'] && size(url(self.uri).getHostname())
                        > 0
                    - fieldPath: .uri
                      message: 'must be a path if ref is set: remove either ref or
                        the absolute URL'
                      rule: '!has(self.ref) || !has(self.uri) || !self.uri.matches(''^([a-zA-Z][a-zA-Z0-9+.-]*:|//)'')
                        && isURL(''http://ref/'' + self.uri)'
                  format:
                    default: binary
                    description: Format is the content mode of requests to the subscriber.
                    enum:
                    - binary
                    - json
                    type: string
                  retry:
                    default: 10
                    description: Retry is the number of attempts after the first.
                    format: int32
                    minimum: 0
                    type: integer
                  retryAfterMax:
                    default: PT10M
                    description: RetryAfterMax is the maximum delay that a Retry-After
                      header can set. PT0S ignores the header.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - messageExpression: '''is not an ISO 8601 duration: write ''
                        + (self.matches(r''^\d+(\.\d+)?[hms]$'') ? ''PT'' + self.upperAscii()
                        : ''a value such as PT0.2S, PT30S, PT5M or PT1H'')'
                      rule: size(self) == 0 || self != 'P' && !self.endsWith('T')
                        && self.matches(r'^P(\d+(\.\d+)?Y)?(\d+(\.\d+)?M)?(\d+(\.\d+)?W)?(\d+(\.\d+)?D)?(T(\d+(\.\d+)?H)?(\d+(\.\d+)?M)?(\d+(\.\d+)?S)?)?$')
                    - message: must be at most a year
                      rule: '!self.matches(''^P[0-9.YMWD]*(T([0-9.]+[HMS])+)?$'')
                        || self.find(''^[^T]*'').findAll(r''\d+(\.\d+)?[YMWD]'').map(part,
                        double(part.find(''[0-9.]+'')) * {''Y'': 365.0, ''M'': 30.0,
                        ''W'': 7.0, ''D'': 1.0}[part.find(''[YMWD]'')]).sum() + (self.contains(''T'')
                        ? double(duration(self.find(''[^T]*$'').lowerAscii()).getSeconds())
                        / 86400.0 : 0.0) <= 366.0'
                  timeout:
                    default: PT30S
                    description: Timeout applies to each attempt.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least PT0.001S
                      rule: '!self.matches(r''^P([0.]+[YMWD])*(T([0.]+[HM])*(0+(\.000\d*|\.0+)?S)?)?$'')'
                    - messageExpression: '''is not an ISO 8601 duration: write ''
                        + (self.matches(r''^\d+(\.\d+)?[hms]$'') ? ''PT'' + self.upperAscii()
                        : ''a value such as PT0.2S, PT30S, PT5M or PT1H'')'
                      rule: size(self) == 0 || self != 'P' && !self.endsWith('T')
                        && self.matches(r'^P(\d+(\.\d+)?Y)?(\d+(\.\d+)?M)?(\d+(\.\d+)?W)?(\d+(\.\d+)?D)?(T(\d+(\.\d+)?H)?(\d+(\.\d+)?M)?(\d+(\.\d+)?S)?)?$')
                    - message: must be at most a year
                      rule: '!self.matches(''^P[0-9.YMWD]*(T([0-9.]+[HMS])+)?$'')
                        || self.find(''^[^T]*'').findAll(r''\d+(\.\d+)?[YMWD]'').map(part,
                        double(part.find(''[0-9.]+'')) * {''Y'': 365.0, ''M'': 30.0,
                        ''W'': 7.0, ''D'': 1.0}[part.find(''[YMWD]'')]).sum() + (self.contains(''T'')
                        ? double(duration(self.find(''[^T]*$'').lowerAscii()).getSeconds())
                        / 86400.0 : 0.0) <= 366.0'
                required:
                - deadLetterSink
                type: object
              holdOnOutage:
                description: HoldOnOutage is the maximum time for which the circuit
                  breaker stays open. Failed attempts are not counted then.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - messageExpression: '''is not an ISO 8601 duration: write '' + (self.matches(r''^\d+(\.\d+)?[hms]$'')
                    ? ''PT'' + self.upperAscii() : ''a value such as PT0.2S, PT30S,
                    PT5M or PT1H'')'
                  rule: size(self) == 0 || self != 'P' && !self.endsWith('T') && self.matches(r'^P(\d+(\.\d+)?Y)?(\d+(\.\d+)?M)?(\d+(\.\d+)?W)?(\d+(\.\d+)?D)?(T(\d+(\.\d+)?H)?(\d+(\.\d+)?M)?(\d+(\.\d+)?S)?)?$')
                - message: must be at most a year
                  rule: '!self.matches(''^P[0-9.YMWD]*(T([0-9.]+[HMS])+)?$'') || self.find(''^[^T]*'').findAll(r''\d+(\.\d+)?[YMWD]'').map(part,
                    double(part.find(''[0-9.]+'')) * {''Y'': 365.0, ''M'': 30.0, ''W'':
                    7.0, ''D'': 1.0}[part.find(''[YMWD]'')]).sum() + (self.contains(''T'')
                    ? double(duration(self.find(''[^T]*$'').lowerAscii()).getSeconds())
                    / 86400.0 : 0.0) <= 366.0'
              maxBacklog:
                description: MaxBacklog is the number of undelivered events at which
                  the Relay responds with 503.
                format: int64
                minimum: 1
                type: integer
              maxInFlight:
                default: 100
                description: MaxInFlight is the maximum number of concurrent requests
                  to the subscriber.
                format: int32
                minimum: 1
                type: integer
              maxRate:
                description: MaxRate is the maximum number of requests per second
                  to the subscriber.
                type: number
                x-kubernetes-validations:
                - message: must be at least 0.001
                  rule: self >= 0.001
              ordering:
                description: Ordering is none, or key to deliver the events of each
                  partitionkey in order.
                enum:
                - none
                - key
                type: string
              paused:
                description: Paused stops deliveries. Events are still accepted.
                type: boolean
              reply:
                description: Reply, if set, is the destination of the subscriber's
                  reply events.
                properties:
                  CACerts:
                    description: CACerts are the PEM certificates of the certificate
                      authorities to trust.
                    pattern: '-----BEGIN CERTIFICATE-----'
                    type: string
                  audience:
                    description: Audience is the audience of the OIDC token to send.
                    type: string
                  ref:
                    description: Reference names a Kubernetes resource.
                    properties:
                      address:
                        description: Address selects one of the Addressable's addresses
                          by name.
                        maxLength: 253
                        type: string
                      apiVersion:
                        maxLength: 320
                        minLength: 1
                        type: string
                      group:
                        maxLength: 253
                        type: string
                      kind:
                        maxLength: 63
                        minLength: 1
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        maxLength: 63
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                  uri:
                    maxLength: 8192
                    type: string
                type: object
                x-kubernetes-validations:
                - message: must have a ref, or a uri that is an absolute URL and starts
                    with http:// or https://
                  rule: has(self.ref) || has(self.uri) && isURL(self.uri) && url(self.uri).getScheme()
                    in ['http', 'https'] && size(url(self.uri).getHostname()) > 0
                - fieldPath: .uri
                  message: 'must be a path if ref is set: remove either ref or the
                    absolute URL'
                  rule: '!has(self.ref) || !has(self.uri) || !self.uri.matches(''^([a-zA-Z][a-zA-Z0-9+.-]*:|//)'')
                    && isURL(''http://ref/'' + self.uri)'
              subscriber:
                description: Subscriber is the destination of the events.
                properties:
                  CACerts:
                    description: CACerts are the PEM certificates of the certificate
                      authorities to trust.
                    pattern: '-----BEGIN CERTIFICATE-----'
                    type: string
                  audience:
                    description: Audience is the audience of the OIDC token to send.
                    type: string
                  ref:
                    description: Reference names a Kubernetes resource.
                    properties:
                      address:
                        description: Address selects one of the Addressable's addresses
                          by name.
                        maxLength: 253
                        type: string
                      apiVersion:
                        maxLength: 320
                        minLength: 1
                        type: string
                      group:
                        maxLength: 253
                        type: string
                      kind:
                        maxLength: 63
                        minLength: 1
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        maxLength: 63
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                  uri:
                    maxLength: 8192
                    type: string
                type: object
                x-kubernetes-validations:
                - message: must have a ref, or a uri that is an absolute URL and starts
                    with http:// or https://
                  rule: has(self.ref) || has(self.uri) && isURL(self.uri) && url(self.uri).getScheme()
                    in ['http', 'https'] && size(url(self.uri).getHostname()) > 0
                - fieldPath: .uri
                  message: 'must be a path if ref is set: remove either ref or the
                    absolute URL'
                  rule: '!has(self.ref) || !has(self.uri) || !self.uri.matches(''^([a-zA-Z][a-zA-Z0-9+.-]*:|//)'')
                    && isURL(''http://ref/'' + self.uri)'
              topicPrefix:
                description: |-
                  TopicPrefix is the prefix of the Relay's topic and consumer group names.
                  It defaults to <dead-letter topic>.<namespace>.<name>.
                maxLength: 237
                pattern: ^[a-zA-Z0-9._-]*$
                type: string
                x-kubernetes-validations:
                - message: is not a valid topic name
                  rule: self != '.' && self != '..'
            required:
            - delivery
            - subscriber
            type: object
            x-kubernetes-validations:
            - fieldPath: .topicPrefix
              message: is immutable
              rule: has(self.topicPrefix) == has(oldSelf.topicPrefix) && (!has(self.topicPrefix)
                || self.topicPrefix == oldSelf.topicPrefix)
          status:
            description: Status is the status of a Relay. The controller also uses
              it for a KafkaSink, without the additional fields.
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
              auth:
                description: |-
                  AuthStatus is meant to provide the generated service account name
                  in the resource status.
                properties:
                  serviceAccountName:
                    description: |-
                      ServiceAccountName is the name of the generated service account
                      used for this components OIDC authentication.
                    type: string
                  serviceAccountNames:
                    description: |-
                      ServiceAccountNames is the list of names of the generated service accounts
                      used for this components OIDC authentication. This list can have len() > 1,
                      when the component uses multiple identities (e.g. in case of a Parallel).
                    items:
                      type: string
                    type: array
                type: object
              backlog:
                description: Backlog is the number of events in Storage that are neither
                  delivered nor dead-lettered.
                format: int64
                type: integer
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
              leftBehind:
                description: OrphanedBacklogs are the backlogs in topics that the
                  Relay no longer reads.
                items:
                  description: OrphanedBacklog is a backlog in topics that no Relay
                    reads.
                  properties:
                    backlog:
                      format: int64
                      type: integer
                    bootstrapServers:
                      type: string
                    clusterID:
                      type: string
                    topicPrefix:
                      type: string
                  required:
                  - backlog
                  - bootstrapServers
                  - clusterID
                  - topicPrefix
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
              replyUri:
                type: string
              retrySchedule:
                type: string
              storage:
                description: Storage identifies a Relay's topics.
                properties:
                  bootstrapServers:
                    type: string
                  clusterID:
                    type: string
                  topicPrefix:
                    type: string
                required:
                - bootstrapServers
                - clusterID
                - topicPrefix
                type: object
              subscriberUri:
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: refers to this Relay itself, so events would loop indefinitely
          rule: '[dyn(self.spec.subscriber), has(self.spec.reply) ? dyn(self.spec.reply)
            : dyn(self.spec.subscriber)].all(d, !has(d.ref) || d.ref.apiVersion !=
            ''kafkasink.dev/v1alpha1'' || d.ref.kind != ''Relay'' || d.ref.name !=
            self.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
