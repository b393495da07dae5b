# From the repository's root: docker build -f deploy/Dockerfile -t tickrelay .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.releaseVersion=$VERSION" -o /out/tickrelay ./cmd/tickrelay
RUN mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tickrelay /usr/local/bin/tickrelay
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
VOLUME /data
ENV TICKRELAY_KEY_FILE=/data/relay.key
# Publish it as -p 7777:7777/udp. Without the /udp, Docker publishes TCP and nothing arrives.
EXPOSE 7777/udp
ENTRYPOINT ["/usr/local/bin/tickrelay"]
CMD ["serve"]
