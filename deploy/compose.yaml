# A worker with a local S3 and queue, which listen on 127.0.0.1:9324 and keep nothing after `down`.
#   docker compose -f deploy/compose.yaml up --build --wait
#   docker compose -f deploy/compose.yaml run --rm simapp submit fox --results s3://simapp/results --wait
name: simapp

x-simapp: &simapp
  image: simapp:local
  pull_policy: never
  # The local S3 and queue check no keys, so they listen only on loopback, which the host shares this way.
  network_mode: host
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    AWS_ENDPOINT_URL: http://127.0.0.1:9324
    AWS_ACCESS_KEY_ID: testing
    AWS_SECRET_ACCESS_KEY: testing-secret
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    SIMAPP_SQS_QUEUE_URL: http://127.0.0.1:9324/123456789012/racers
    SIMAPP_WORLD_NAME: meadow

services:
  cloud:
    <<: *simapp
    build:
      context: ..
      args: {EXTRAS: local}
    command: [local, --port, "9324"]
    healthcheck:
      test: [CMD, python, -c, "import boto3; boto3.client('sqs').get_queue_url(QueueName='racers')"]
      start_period: 1m
      start_interval: 1s

  worker:
    <<: *simapp
    depends_on:
      cloud: {condition: service_healthy}
    restart: on-failure
    stop_grace_period: 15s

  simapp:
    <<: *simapp
    profiles: [command]
    command: [--help]
