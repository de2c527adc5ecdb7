// Command benchmarks runs the same jobs on Penstock and on a tuned Kafka Streams,
// exactly once on one real broker, checks every output, and prints a Markdown
// table. It needs Linux, a JDK (JAVA_HOME chooses it; the newest is the peer's
// best) and Maven, and runs from inside the module:
//
//	go run ./benchmarks
//
// # Method
//
// The sides run one after the other, each as a child process, with the same
// commit interval. Topics have four partitions. Input is seeded and written
// beforehand; a faster side gets a longer stretch of the same sequence.
//
// A pass is a new application, with empty state, that works through one input
// to its end. Its clock starts when its consumer group has its assignment; for
// Kafka Streams, whose tasks take a while to open, only once they all run. The
// clock stops when the last result becomes visible to a read_committed reader,
// so nothing is credited while it waits in a repartition topic or an open
// transaction. CPU time is the child's between those moments, without the
// broker's. After each pass the whole output is compared with a model. Nothing
// is generated or checked while a clock runs.
//
// One process makes passes over growing inputs. Those of the first -warmup warm
// it up. Of the rest, the passes that last -measure or longer count, and the
// table has their medians. Memory is the process's resident peak over all passes.
//
// Penstock has its default settings. Kafka Streams has exactly_once_v2, stores
// in RocksDB, a large heap and the best settings found for each job. Both are
// written in their DSL, as a user would write them.
//
// The restart job is timed otherwise. A process counts a million distinct keys
// and is killed with SIGKILL as soon as it has committed them. More input is
// written, and the process is started again with its directory. The time runs
// from that exec until the new input is committed.
//
// # Profiling
//
// With -brokers, inputs stay on the broker as topics named bench-input-*, and
// later runs use them again. To keep a broker and profile one short pass:
//
//	go run ./benchmarks -serve    # prints its address
//	go run ./benchmarks -brokers ADDRESS -sides penstock -jobs wordcount -commit 1s \
//		-records 5000000 -warmup 0 -measure 0 -cpuprofile cpu.prof
//
// # Adding to it
//
// A job is a job_*.go file here, listed in jobs, with a file in each side's
// folder. A peer is a side_*.go file, listed in sides, and a program that
// behaves as process.go describes.
package main
