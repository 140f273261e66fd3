# From the repository's root:
#
#   docker build -f deploy/docker/Dockerfile -t ringcache .
#   docker run --network host --security-opt seccomp=io_uring.json \
#     -v /etc/ringcache:/etc/ringcache:ro -v /etc/hadoop/conf:/etc/hadoop/conf:ro \
#     -v /mnt/nvme/ringcache:/var/cache/ringcache ringcache
#
# The cache directory must belong to user 7460. Clients on the host that show a token without TLS
# need --server-user 7460.
#
# Docker's and containerd's default seccomp profiles deny io_uring. The node then serves the same
# bytes from a slower thread pool, and warns. To allow it, add its three calls to a copy of the
# default profile, which is seccomp/default.json in the moby/profiles repository:
#
#   jq '.syscalls += [{action: "SCMP_ACT_ALLOW",
#       names: ["io_uring_setup", "io_uring_enter", "io_uring_register"]}]' default.json > io_uring.json

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
# CA certificates for object stores, and the Kerberos library, which is loaded only where it is needed.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 7460 --user-group --shell /usr/sbin/nologin ringcache \
    && install -d -o ringcache -g ringcache -m 700 /var/cache/ringcache
COPY --from=build /source/target/release/ringcache /usr/bin/ringcache
USER 7460:7460
ENV HADOOP_CONF_DIR=/etc/hadoop/conf
EXPOSE 7460 7461
ENTRYPOINT ["ringcache"]
CMD ["serve", "--config", "/etc/ringcache/ringcache.toml"]
