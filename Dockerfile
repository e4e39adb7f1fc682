# For a repeatable build, pass a digest: --build-arg BASE=python:3.11-slim-bookworm@sha256:…
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# "postgres,mcp,otel,acp,oda" adds the Oda runtime.
ARG EXTRAS=postgres,mcp,otel,acp
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY docker/install.sh docker/healthcheck.py docker/
COPY app app
RUN ["sh", "docker/install.sh", "/opt/turngate"]

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends "bubblewrap=0.*" "tini=0.19.*" \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 turngate \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /data turngate \
    && install -d -o 10001 -g 10001 -m 0700 /data
COPY --from=build /opt/turngate /opt/turngate
# A Linux build of Jan saved as docker/bin/jan goes on the PATH.
COPY docker/bin/ /usr/local/bin/
ENV PATH=/opt/turngate/bin:/usr/local/bin:/usr/bin:/bin
ENV TURNGATE_HOST=0.0.0.0
ENV TURNGATE_DATA_DIR=/data
# A turngate.toml mounted here is found without a flag.
WORKDIR /etc/turngate
USER 10001:10001
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python", "/opt/turngate/healthcheck.py"]
ENTRYPOINT ["tini", "-s", "--", "turngate"]
CMD ["serve"]
