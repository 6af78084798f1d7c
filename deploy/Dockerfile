# From the top of the repository: docker build -f deploy/Dockerfile -t dcv .
ARG PYTHON=3.11
FROM python:${PYTHON}-slim

# LightGBM and XGBoost need OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 dcv

# The caller's versions, and whatever else its models import: "scikit-learn==1.9.1 lightgbm".
ARG PACKAGES=""
COPY pyproject.toml README.md /src/
COPY dcv /src/dcv
RUN pip install --no-cache-dir /src ${PACKAGES}
COPY deploy/start.sh deploy/dask.yaml /opt/dcv/

USER 1000
WORKDIR /tmp
ENV HOME=/tmp DASK_CONFIG=/run/secrets/dcv/tls.yaml
ENTRYPOINT ["/opt/dcv/start.sh"]
