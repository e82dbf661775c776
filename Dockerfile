# docs/deployment.md describes the image.
FROM python:3.14-slim-bookworm AS build
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Extras with commas between them: local, train, fleet.
ARG EXTRAS=""
WORKDIR /opt/source
COPY . .
# The largest libraries ship their own tests, which nothing here needs.
# hadolint ignore=SC3009
RUN python -m venv --without-pip /opt/simapp/.venv \
    && pip --python /opt/simapp/.venv/bin/python install --only-binary :all: --constraint constraints.txt ".[$EXTRAS]" \
    && find /opt/simapp/.venv/lib/*/site-packages/{matplotlib,numba,scipy} -name tests -prune -exec rm -r {} + \
    && cp --parents bin/entrypoint deploy/kernels.sh deploy/healthcheck /opt/simapp

RUN export NUMBA_CACHE_DIR=/opt/simapp/kernels \
    && . deploy/kernels.sh \
    && /opt/simapp/.venv/bin/python deploy/warm.py

# Official worlds to download, with spaces between them.
ARG WORLDS=""
RUN mkdir /opt/simapp/worlds \
    && for world in $WORLDS; do SIMAPP_WORLDS=/opt/simapp/worlds /opt/simapp/.venv/bin/simapp tracks fetch "$world"; done \
    && chmod -R a+rX /opt/simapp

FROM python:3.14-slim-bookworm
COPY --from=build /opt/simapp /opt/simapp
# The base image holds no bytecode for the standard library, and a read-only root could never keep any.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)" \
    && useradd --uid 10001 --home-dir /tmp --no-create-home simapp
ENV PATH=/opt/simapp/.venv/bin:$PATH HOME=/tmp SIMAPP_WORLDS=/opt/simapp/worlds SIMAPP_HEALTH_PORT=8080
USER 10001:10001
WORKDIR /tmp
HEALTHCHECK --interval=30s --timeout=5s CMD ["/opt/simapp/deploy/healthcheck"]
ENTRYPOINT ["/opt/simapp/bin/entrypoint"]
