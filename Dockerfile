# For several platforms at once: docker buildx build --platform linux/amd64,linux/arm64 .
ARG BUILD_IMAGE=golang:1.27
ARG RUNTIME_IMAGE=scratch

FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY pkg pkg
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/sink ./cmd/sink
# The public certificate authorities, for subscribers and brokers with TLS, and a /tmp for the demo.
RUN mkdir -p /out/etc/ssl/certs /out/tmp && chmod 1777 /out/tmp && \
    find /etc -name ca-certificates.crt -exec cp {} /out/etc/ssl/certs/ ';'

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
USER 65532:65532
EXPOSE 8080 8443 9090
ENTRYPOINT ["/sink"]
