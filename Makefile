# The packages to test or lint. ARGS goes to go test, or to the benchmarks:
#
#	make test PKGS=./txn ARGS='-run Fenc -v'
PKGS = ./...

.PHONY: test lint bench

# Runs every test with the race detector, on real Kafka and PostgreSQL.
# PENSTOCK_TEST_BROKERS and PENSTOCK_TEST_POSTGRES name existing servers instead.
test:
	@scripts/install-tools.sh cc $(if $(PENSTOCK_TEST_BROKERS),,java maven) $(if $(PENSTOCK_TEST_POSTGRES),,postgres pgbouncer)
	go build -o .cache/bin/ ./internal/cmd/withservers
	CGO_ENABLED=1 .cache/bin/withservers go test -race -count=1 $(PKGS) $(ARGS)

lint:
	@scripts/golangci-lint.sh
	.cache/bin/golangci-lint run $(PKGS)

bench:
	@scripts/install-tools.sh java maven postgres
	go run ./benchmarks $(ARGS)
