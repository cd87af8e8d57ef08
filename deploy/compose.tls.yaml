# Puts the reading station on port 443 of every address, with the certificate and key in ./tls.
# docker compose --file compose.yaml --file compose.tls.yaml up --detach --wait
services:
  web:
    environment:
      SCREENING_WEB_PROXIES: ""
      SCREENING_WEB_TLS_CERTIFICATE: /tls/station.pem
      SCREENING_WEB_TLS_KEY: /tls/station.key
    volumes: ["./tls:/tls:ro"]
    ports: ["443:8480"]
