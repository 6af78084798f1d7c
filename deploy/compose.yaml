name: dcv

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      PYTHON: ${DCV_PYTHON:-3.11}
      PACKAGES: ${DCV_PACKAGES:-}
  # The keys keep their owner and mode inside the container.
  user: ${DCV_UID:-1000}
  secrets:
    - source: tls
      target: /run/secrets/dcv/tls.yaml
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  scheduler:
    <<: *node
    command: [scheduler, 0.0.0.0, --dashboard-address, "0.0.0.0:8787"]
    ports:
      - ${DCV_LISTEN:-127.0.0.1}:8786:8786
      - 127.0.0.1:8787:8787

  worker:
    <<: *node
    command: [worker, "tls://scheduler:8786", --nworkers, "1"]
    depends_on: [scheduler]
    mem_limit: ${DCV_WORKER_MEMORY:-4g}
    deploy:
      replicas: 2

secrets:
  tls:
    file: ${DASK_CONFIG:?Set DASK_CONFIG to the full path of the folder from dcv certificates}/tls.yaml
