# A fallback for Knative's EventPolicy CRD. If the CRD has this label, sink resolves the policies itself.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventpolicies.eventing.knative.dev
  labels:
    kafkasink.dev/stand-in: "true"
spec:
  group: eventing.knative.dev
  scope: Namespaced
  names:
    kind: EventPolicy
    plural: eventpolicies
    singular: eventpolicy
    categories: [all, knative, eventing]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    schema:
      openAPIV3Schema:
        type: object
        description: An EventPolicy defines which subjects may send which events to KafkaSinks and Relays in its namespace.
        properties:
          spec:
            type: object
            properties:
              to:
                description: The resources that the policy applies to. If empty, it applies to all in its namespace.
                type: array
                items:
                  type: object
                  oneOf: [{required: [ref]}, {required: [selector]}]
                  properties:
                    ref: &ref
                      type: object
                      required: [apiVersion, kind, name]
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        namespace: {type: string}
                    selector:
                      type: object
                      required: [apiVersion, kind]
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        matchLabels: &strings {type: object, additionalProperties: {type: string}}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: {type: array, items: {type: string}}
              from:
                description: A Relay by ref, or a token's subject, which may end in *.
                type: array
                items:
                  type: object
                  oneOf: [{required: [ref]}, {required: [sub]}]
                  properties:
                    ref: *ref
                    sub: {type: string}
              filters:
                description: Filters that must all match the event.
                type: array
                items:
                  type: object
                  properties:
                    exact: *strings
                    prefix: *strings
                    suffix: *strings
                    cesql: {type: string}
                    not: &filter {type: object, x-kubernetes-preserve-unknown-fields: true}
                    all: {type: array, items: *filter}
                    any: {type: array, items: *filter}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
