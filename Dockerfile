# The registry server and its command line. See docs/deployment.md.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --features cli \
    --package mcp-registry-server --package mcp-registry-client

FROM debian:bookworm-slim
# tini reaps the processes that a launched server's own children leave behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home registry
COPY --from=build /source/target/release/mcp-registry-server /source/target/release/mcp-registry /usr/local/bin/
USER 10001
ENV HOME=/data \
    MCP_REGISTRY_DATA_DIR=/data/registry \
    MCP_REGISTRY_LISTEN=0.0.0.0:7300
VOLUME /data
EXPOSE 7300
ENTRYPOINT ["tini", "--", "mcp-registry-server"]
