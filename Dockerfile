FROM python:3.12-slim AS base
RUN useradd --create-home syncpoint
COPY . /source

FROM base AS server
RUN pip install --no-cache-dir "/source[server]"
USER syncpoint
WORKDIR /home/syncpoint
CMD ["syncpoint", "server", "--host", "0.0.0.0"]

# torch's wheels bring CUDA, and the container runtime brings the driver.
FROM base AS worker
# torch.compile needs a compiler.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir "/source[worker,models]"
USER syncpoint
WORKDIR /home/syncpoint
CMD ["syncpoint", "worker", "--gpu", "0"]
