# A football worker: the head's image, so that Python and Ray match, plus the engine.
ARG HEAD=gdr-head

FROM ${HEAD} AS build
USER root
COPY docker/football-build-packages.txt docker/football-engine.sh docker/football-engine.patch /source/
RUN apt-get update && xargs apt-get install -y --no-install-recommends ca-certificates </source/football-build-packages.txt
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT
RUN MAMBA_SSL_VERIFY=${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt} \
        /source/football-engine.sh /opt/gdr /wheels \
    && pip install --no-deps --target /engine /wheels/*/*.whl

FROM ${HEAD}
USER root
RUN apt-get update && apt-get install -y --no-install-recommends \
        libegl1 libgl1 libsdl2-2.0-0 libsdl2-gfx-1.0-0 libsdl2-image-2.0-0 libsdl2-ttf-2.0-0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /engine/gfootball_engine /opt/gdr/lib/python3.14/site-packages/gfootball_engine
USER 1000:1000
RUN python -c 'import gfootball_engine'
CMD ["start-ray", "football"]
