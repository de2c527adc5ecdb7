# Kafka and PostgreSQL for development, reachable from this machine only.
# To run the tests on them:
#
#   docker compose up --wait
#   export PENSTOCK_TEST_BROKERS=127.0.0.1:9092
#   export PENSTOCK_TEST_POSTGRES='postgres://postgres:postgres@127.0.0.1:5432/postgres?sslmode=disable'
#   make test
services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      # The tests rely on these, which internal/localkafka sets too.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 500
      KAFKA_GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS: 500
      KAFKA_GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS: 100
      KAFKA_GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS: 500
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "127.0.0.1:9092"]
      interval: 10s
      retries: 12

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=300]
    ports:
      - 127.0.0.1:5432:5432
    environment:
      POSTGRES_PASSWORD: postgres
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
