# docker build -f deploy/Dockerfile -t screening .                            for CPUs
# docker build -f deploy/Dockerfile -t screening:cuda --build-arg TORCH=cuda .   for NVIDIA GPUs
FROM python:3.11-slim-bookworm AS build
ARG TORCH=cpu
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/screening/bin:$PATH PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY constraints.txt .
# PyTorch's usual build carries the CUDA libraries, which are gigabytes.
RUN python -m venv /opt/screening \
    && if [ "$TORCH" = cpu ]; then pip install --no-cache-dir --no-deps --index-url "$TORCH_CPU_INDEX" torch; fi
COPY . .
RUN pip install --no-cache-dir .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --home-dir /data screening && install -d -m 700 -o screening -g screening /data
COPY --from=build /opt/screening /opt/screening
ENV PATH=/opt/screening/bin:$PATH SCREENING_HOME=/data XDG_CACHE_HOME=/data/cache
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 11112 8480
ENTRYPOINT ["screening"]
CMD ["serve"]
