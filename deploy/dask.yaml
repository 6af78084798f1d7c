# Dask's settings for every recipe here. The keys come apart from it, through DASK_CONFIG.
distributed:
  comm:
    # Without keys nothing starts, where Dask would otherwise listen to anyone.
    require-encryption: true
    default-scheme: tls
  admin:
    tick:
      interval: 1s
    system-monitor:
      gil:
        enabled: false
  scheduler:
    # A healthy fit may hold the GIL, and so miss its heartbeats, for any length of time.
    # A host that is dead or cut off is still dropped, after comm.timeouts.tcp.
    worker-ttl: null
    dashboard:
      bokeh-application:
        allow_websocket_origin: ["127.0.0.1:8787", "localhost:8787"]
  worker:
    # In a daemon, an estimator's own n_jobs only warns.
    daemon: false
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      # Dask's default makes numpy's temporary arrays several times slower.
      MALLOC_TRIM_THRESHOLD_: null
      # There is a worker for each core, so each keeps to one.
      OMP_NUM_THREADS: 1
      OPENBLAS_NUM_THREADS: 1
      MKL_NUM_THREADS: 1
      LOKY_MAX_CPU_COUNT: 1
