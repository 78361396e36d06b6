# Any Debian image with Python 3.11 or later.
ARG BASE=python:3.13-slim

FROM ${BASE} AS base
# LightGBM needs libgomp.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
# "generic" runs on any processor of the architecture.
ARG CPU=generic
ENV PATH=/opt/endcap/bin:$PATH NUMBA_CPU_NAME=${CPU} NUMBA_CPU_FEATURES=""

FROM base AS build
ARG EXTRAS=postgres,redis
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python3 -m venv /opt/endcap && pip install --no-cache-dir --no-compile "/source[${EXTRAS}]"
# Bytecode that goes by files' times is stale once a layer has rounded them, and would be compiled at every start.
RUN python -m compileall -q -j 0 -f --invalidation-mode unchecked-hash /opt/endcap/lib
# Training and warming a made-up shop compiles the kernels that a default shop runs.
RUN export NUMBA_CACHE_DIR=/opt/endcap/kernels \
    && endcap demo --no-serve --out /tmp/demo \
    && python -c "import endcap; endcap.Shop('/tmp/demo/shop').warm()"

FROM base
COPY --from=build /opt/endcap /opt/endcap
# The official images leave out the standard library's bytecode.
RUN python -m compileall -q -j 0 -f --invalidation-mode unchecked-hash -x '/(test|tests|lib2to3|site-packages)/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
RUN useradd --uid 10001 --user-group --no-create-home endcap && install --directory --owner endcap --group endcap /shop
USER 10001:10001
VOLUME /shop
WORKDIR /shop
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=5)"]
# numba reads its cache only from a folder that it can also write to.
ENV NUMBA_CACHE_DIR=/tmp/kernels
# /tmp is memory, and a first sync with Shopify sorts every order in a temporary database.
ENV SQLITE_TMPDIR=/shop
ENTRYPOINT ["sh", "-c", "cp -r /opt/endcap/kernels /tmp/ && exec endcap \"$@\"", "endcap"]
CMD ["serve", "/shop", "--host", "0.0.0.0"]
