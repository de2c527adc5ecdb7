# Untried: no container engine was at hand. From the repository's root:
#
#	docker build -f examples/wordcount/Dockerfile -t wordcount .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/wordcount ./examples/wordcount && mkdir /out/state /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/wordcount /wordcount
COPY --from=build --chown=65532:65532 /out/state /state
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/wordcount", "-state-dir", "/state", "-http", ":8080"]
