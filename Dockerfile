FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /deputy ./cmd/deputy

# `--target backup` adds pg_dump and pg_restore, for `deputy backup` and `deputy restore`.
FROM alpine:3.22 AS backup
RUN apk add --no-cache postgresql17-client
COPY --from=build /deputy /usr/local/bin/deputy
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/deputy"]

# The default: the binary and CA certificates, with no shell and no Postgres. It needs a database_url.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /deputy /usr/local/bin/deputy
USER 65532:65532
ENV DEPUTY_CONFIG=/etc/deputy/deputy.yaml
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/deputy"]
CMD ["serve"]
