# From the top of the checkout: docker build -f packaging/Dockerfile -t logferry .
FROM python:3.13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY pyproject.toml setup.py README.md LICENSE /source/
COPY agent /source/agent
COPY plugins /source/plugins
COPY native /source/native
RUN python -m venv /opt/logferry && /opt/logferry/bin/pip install "/source[geoip,kafka,redis,s3,user-agent]"

FROM python:3.13-slim
COPY --from=build /opt/logferry /opt/logferry
RUN useradd --uid 10001 --user-group --groups adm --no-create-home logferry \
    && install -d -o logferry -g logferry -m 0700 /var/lib/logferry
ENV PATH=/opt/logferry/bin:$PATH STATE_DIRECTORY=/var/lib/logferry
VOLUME /var/lib/logferry
USER 10001
ENTRYPOINT ["logferry"]
CMD ["run", "/etc/logferry"]
