FROM rust:1.100.1-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package chancery --bin chancery \
    && strip -o /chancery target/release/chancery

FROM debian:13.4-slim
# More languages for scans, such as "tesseract-ocr-deu tesseract-ocr-fra".
ARG OCR_PACKAGES=""
# A new volume takes its owner from the folder that it is mounted on.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tesseract-ocr tzdata $OCR_PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home chancery \
    && install -d -o chancery -g chancery /data /data/workspaces \
        /secrets/chancery /secrets/postgres /secrets/nats
COPY --chmod=755 deploy/secrets.sh /usr/local/bin/chancery-secrets
COPY --from=build /chancery /usr/local/bin/chancery

ENV CHANCERY_DATA=/data \
    CHANCERY_SEARCH__CACHE_FOLDER=/data/store/models \
    CHANCERY_LISTEN=0.0.0.0:7700 \
    CHANCERY_GRPC_LISTEN=0.0.0.0:7701 \
    CHANCERY_METRICS_LISTEN=0.0.0.0:7702
USER 10001:10001
EXPOSE 7700 7701 7702
ENTRYPOINT ["chancery"]
CMD ["serve"]
