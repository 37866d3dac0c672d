FROM python:3.12-slim-bookworm AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 lockstep \
    && install --directory --owner lockstep /var/lib/lockstep /var/cache/lockstep
COPY . /tmp/lockstep
ENTRYPOINT ["lockstep"]

FROM base AS runner
# cuda13 needs a driver of version 580 or later.
ARG CUDA=cuda12
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap build-essential ccache \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir "/tmp/lockstep[${CUDA}]"
ENV LOCKSTEP_CACHE_DIR=/var/cache/lockstep NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER lockstep
CMD ["runner"]

FROM base AS server
RUN pip install --no-cache-dir /tmp/lockstep
ENV LOCKSTEP_DATA_DIR=/var/lib/lockstep LOCKSTEP_HOST=0.0.0.0
USER lockstep
EXPOSE 8000
CMD ["serve"]
