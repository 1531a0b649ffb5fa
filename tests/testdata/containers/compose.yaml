services:
  web:
    image: registry.example.com/library/server
    ports: ["8081:80"]
    healthcheck:
      test: wget -qO- http://127.0.0.1
      interval: 1s
      retries: 60
  worker:
    image: registry.example.com/library/busybox
    command: sleep 1000
    stop_signal: SIGKILL
    depends_on:
      web: {condition: service_healthy}
    volumes: [".:/work"]
