# From the repository's root, with podman or docker:
#
#   podman build -f deploy/docker/Dockerfile -t ringcache .
#   install -d -o 7460 -g 7460 -m 700 /mnt/nvme/ringcache
#   podman run --network host --security-opt seccomp=deploy/docker/seccomp.json \
#     --read-only --cap-drop all -v /dev/shm:/dev/shm \
#     -v /etc/ringcache:/etc/ringcache:ro -v /etc/hadoop/conf:/etc/hadoop/conf:ro \
#     -v /mnt/nvme/ringcache:/var/cache/ringcache ringcache
#
# Clients on the host use shared memory only if the node has the host's /dev/shm. Those that show a
# token without TLS need --server-user 7460. For Kerberos, also mount /etc/krb5.conf and the keytab.
#
# Default seccomp profiles deny io_uring, and podman's denies vmsplice too. The node then serves the
# same bytes more slowly, and warns. seccomp.json allows the calls that a node makes.

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM docker.io/library/debian:bookworm-slim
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
