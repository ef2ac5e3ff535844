FROM scratch
COPY pause /pause
USER 65535
ENTRYPOINT ["/pause", "-P"]
