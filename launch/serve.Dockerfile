# The image for `dempt serve`. Build it from the repository's root, and run it as docs/server.md says:
#   docker build -f launch/serve.Dockerfile -t dempt-serve .
# For an NVIDIA GPU, add --build-arg EXTRAS=serve,cuda.
FROM python:3.12-slim
ARG EXTRAS=serve
WORKDIR /app
COPY pyproject.toml README.md ./
COPY dempt_jax dempt_jax
RUN pip install --no-cache-dir ".[${EXTRAS}]" \
    && useradd --create-home --uid 1000 dempt \
    && install --directory --owner dempt /data
USER dempt
WORKDIR /data
# The volume holds the reviews, the backbone and the compiled programs.
VOLUME /data
ENV PYTHONUNBUFFERED=1 HF_HOME=/data/huggingface DEMPT_CACHE=/data/cache
EXPOSE 5000
HEALTHCHECK --start-period=30m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
# On this address the server needs DEMPT_API_KEY, or --no-api-key.
ENTRYPOINT ["dempt", "serve", "--host", "0.0.0.0", "--store", "/data/review.sqlite"]
CMD ["--model", "/model"]
