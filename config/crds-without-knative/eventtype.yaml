# A fallback for Knative's EventType CRD, for eventtype-auto-create.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventtypes.eventing.knative.dev
  labels:
    kafkasink.dev/stand-in: "true"
spec:
  group: eventing.knative.dev
  scope: Namespaced
  names:
    kind: EventType
    plural: eventtypes
    singular: eventtype
    categories: [all, knative, eventing]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Type, type: string, jsonPath: .spec.type}
    - {name: Source, type: string, jsonPath: .spec.source}
    - {name: Reference Name, type: string, jsonPath: .spec.reference.name}
    - {name: Reference Kind, type: string, jsonPath: .spec.reference.kind}
    schema:
      openAPIV3Schema:
        type: object
        description: An EventType records that a resource accepted events of a type and source.
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
