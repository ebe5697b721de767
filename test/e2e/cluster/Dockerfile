# The cluster suite runs as a pod, so that Services and their DNS names are reachable on any cluster.
# The build context is the directory that context.sh creates.
FROM scratch
COPY . /
WORKDIR /test/e2e
ENTRYPOINT ["/e2e.test"]
