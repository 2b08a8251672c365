# A head and any number of football workers on one machine. See docs/clusters.md.
# No port is published: commands run inside the head, with `docker compose exec`.
name: gdr

x-node: &node
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?export RAY_AUTH_TOKEN, such as the output of openssl rand -hex 32}
    RAY_HEAD: head:6379
  volumes: [runs:/runs]
  shm_size: 2gb
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

services:
  head:
    <<: *node
    image: gdr-head
    build: {context: .., dockerfile: docker/head.Dockerfile}

  football:
    <<: *node
    image: gdr-football
    build:
      context: ..
      dockerfile: docker/football.Dockerfile
      additional_contexts: {gdr-head: "service:head"}
    depends_on: [head]
    deploy: {replicas: 2}

volumes:
  runs:
