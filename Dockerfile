FROM python:3.12-slim AS base
RUN useradd --create-home --uid 10001 syncpoint && chmod 700 /home/syncpoint

FROM base AS server
RUN --mount=target=/source,rw pip install --no-cache-dir "/source[server]"
USER syncpoint
WORKDIR /home/syncpoint
CMD ["syncpoint", "server", "--host", "0.0.0.0"]

FROM base AS worker
# torch.compile needs a compiler, a repository's build often needs make, and its requirements may need git.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ git libcap2-bin make \
    && rm -rf /var/lib/apt/lists/*
# torch's wheels bring CUDA, and the container runtime brings the driver. In a layer of their own, they
# outlast an upgrade of Syncpoint, which then moves no figure.
ARG TORCH="torch==2.13.0 torchvision==0.28.0"
ARG PACKAGES=""
# A new release of a model library can move its models' figures. The second command keeps these versions,
# unless PACKAGES asks for others. For a TORCH that names no torchvision, it finds the one that fits.
RUN pip install --no-cache-dir --no-deps timm==1.0.32 transformers==5.27.1 ninja==1.13.2 \
    && pip install --no-cache-dir $TORCH torchvision timm transformers $PACKAGES
RUN --mount=target=/source,rw pip install --no-cache-dir "/source[worker,models]"
# Benchmarks run as `measure`. Docker gives capabilities to root alone, so the worker's user gets those that
# this takes from a copy of setpriv, in a folder that is closed to `measure`. No other program gives any.
RUN useradd --create-home --uid 10002 measure \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && install -d -m 750 -g syncpoint /worker-only \
    && cp /usr/bin/setpriv /worker-only/setpriv \
    && setcap cap_chown,cap_kill,cap_setgid,cap_setuid=p /worker-only/setpriv
# Otherwise one job's `pip install` would go to the home folder, and replace packages for every later job.
ENV PYTHONNOUSERSITE=1
USER syncpoint
WORKDIR /home/syncpoint
CMD ["syncpoint", "worker"]
