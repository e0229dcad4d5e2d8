# Runs `intone serve`. Set INTONE_TOKEN, which a non-loopback address requires.
FROM python:3.14-slim

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[serve]"
RUN useradd --create-home --uid 10001 intone
USER 10001

# As variables, not arguments, so that `docker run -e` can override them.
ENV INTONE_HOST=0.0.0.0 INTONE_PORT=8000
EXPOSE 8000
HEALTHCHECK --start-period=10s CMD ["python", "-c", "import os; from http.client import HTTPConnection; port = os.environ['INTONE_PORT']; connection = HTTPConnection('127.0.0.1', int(port) if port.isdecimal() else 8000, timeout=25); connection.request('GET', '/health'); assert connection.getresponse().status == 200"]
ENTRYPOINT ["intone", "serve"]
