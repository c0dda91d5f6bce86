# Budwood's server, on a CPU. docs/install.md says how to run it.
FROM python:3.11-slim-bookworm AS build

RUN apt-get update && apt-get install --yes --no-install-recommends build-essential
# An image moves between machines, so the engine is not built for this one's CPU.
ARG CMAKE_ARGS=-DGGML_NATIVE=off
ARG EXTRAS="server remote teacher"
COPY . /source
RUN python -m venv /opt/budwood \
    && /opt/budwood/bin/python /source/scripts/install.py \
        --constraint /source/requirements-dev.txt $EXTRAS

FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 libstdc++6 openssh-client \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /data --create-home budwood
COPY --from=build /opt/budwood /opt/budwood
ENV PATH=/opt/budwood/bin:$PATH BUDWOOD_HOME=/data/home BUDWOOD_MODELS=/data/models
USER budwood
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["budwood"]
# On this address the server does not start without BUDWOOD_API_KEY.
CMD ["serve", "--host", "0.0.0.0"]
