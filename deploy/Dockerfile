# From the repository's root: docker build -f deploy/Dockerfile -t usher .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /usher ./cmd/usher && mkdir /store

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usher /usher
# Mount a volume here that all replicas share, or name S3 in USHER_STORE.
COPY --from=build --chown=65532:65532 /store /store
ENV USHER_STORE=/store
USER 65532:65532
# Beyond loopback, Usher starts only with authentication set.
ENV USHER_LISTEN=0.0.0.0:4700
EXPOSE 4700
ENTRYPOINT ["/usher"]
CMD ["serve"]
