# From the repository's root:
#   docker build --file examples/deploy/Dockerfile --tag tidewell .
#   docker run --publish 127.0.0.1:7420:7420 --volume tidewell:/data --env OPENAI_API_KEY tidewell
#
# Docker's default profile blocks the namespaces that confine `exec`, so it refuses. docs/operating.md has the choices.

FROM rust:1.100-bookworm AS build
RUN rustup target add wasm32-wasip2
COPY . /source
RUN cargo install --locked --path /source/host/cli --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tzdata && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home tidewell && install --directory --owner tidewell --mode 700 /data
COPY --from=build /usr/local/bin/tidewell /usr/local/bin/
USER tidewell
ENV TIDEWELL_DATA=/data TIDEWELL_LISTEN=0.0.0.0:7420
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["tidewell"]
CMD ["serve"]
