ARG PYTHON_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
# Compiled now, because the root is read-only when it runs.
ENV UV_PROJECT_ENVIRONMENT=/opt/tenon UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
# Only the sandbox needs these.
ARG LEFT_OUT="--no-install-package py-rattler --no-install-package filelock"
RUN pip install --no-cache-dir 'uv>=0.9'
WORKDIR /source
# The dependencies first, so that a change of code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project $LEFT_OUT
COPY . .
RUN uv sync --frozen --no-dev --no-editable $LEFT_OUT

FROM ${PYTHON_IMAGE}
LABEL org.opencontainers.image.title="Tenon" org.opencontainers.image.licenses="Apache-2.0"
# The base image ships its standard library uncompiled.
RUN useradd --uid 65532 --user-group --no-log-init --no-create-home --home-dir /tmp tenon \
    && python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
COPY --from=build /opt/tenon /opt/tenon
ENV PATH=/opt/tenon/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["tenon"]
CMD ["worker"]
