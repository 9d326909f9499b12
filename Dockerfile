FROM python:3.11.13-slim-bookworm AS base
ENV PATH=/opt/streamproc/venv/bin:$PATH

FROM base AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY streamproc streamproc
RUN python -m venv /opt/streamproc/venv \
    && /opt/streamproc/venv/bin/pip install --no-cache-dir ".[avro,protobuf,json-schema]"
COPY deploy/docker /opt/streamproc
# Compile outside /source: the cache is keyed by the path of the installed package.
WORKDIR /opt/streamproc
RUN sh with-kernels.sh python compile.py && mv /tmp/numba kernels

FROM base
COPY --from=build /opt/streamproc /opt/streamproc
USER 10001:10001
# Inside a container, loopback would hide the metrics from Prometheus and the probes.
ENV STREAMPROC_METRICS_HOST=0.0.0.0
EXPOSE 9464
ENTRYPOINT ["sh", "/opt/streamproc/with-kernels.sh", "streamproc"]
CMD ["run"]
