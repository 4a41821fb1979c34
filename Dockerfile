# An image for `diagnose --watch` and the chart's smoke run. `make image` builds the binary first.
FROM scratch
# AWS and webhooks have public certificates.
COPY --from=alpine:3.22 /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY bin/linux/shakedown /shakedown
USER 65532:65532
ENTRYPOINT ["/shakedown"]
