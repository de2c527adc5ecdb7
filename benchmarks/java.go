package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/localkafka"
)

// hasClass reports whether a folder of sources has a job: the job "copy" is the class Copy.
func hasClass(source fs.FS, folder, job string) bool {
	_, err := fs.Stat(source, folder+"/"+strings.ToUpper(job[:1])+job[1:]+".java")
	return err == nil
}

// jvmFlags favour throughput: the parallel collector, small objects, and a heap so large that it seldom runs.
var jvmFlags = []string{
	"-XX:+UseParallelGC", "-XX:+UseCompactObjectHeaders", "-Xms6g", "-Xmx6g",
	"--enable-native-access=ALL-UNNAMED",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
}

// buildJava is [compileJava] with Kafka's own jars.
func buildJava(ctx context.Context, dir string, source fs.FS) ([]string, error) {
	jars, err := localkafka.Classpath(ctx)
	if err != nil {
		return nil, err
	}
	return compileJava(ctx, dir, source, jars)
}

// compileJava compiles a folder of sources, and returns the command that runs its class Main.
func compileJava(ctx context.Context, dir string, source fs.FS, jars string, flags ...string) ([]string, error) {
	java, err := localkafka.Java()
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, source); err != nil {
		return nil, err
	}
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.java"))
	if err != nil {
		return nil, err
	}
	// The JDK matters to the peer's figures, so the log names it.
	if err := runTool(ctx, java, "-version"); err != nil {
		return nil, err
	}
	javac := filepath.Join(filepath.Dir(java), "javac")
	if err := runTool(ctx, javac, append([]string{"--release", "25", "-proc:none", "-cp", jars, "-d", dir}, files...)...); err != nil {
		return nil, err
	}
	// RocksDB unpacks its library into the temporary directory, where a killed process leaves it.
	command := slices.Concat([]string{java, "-Djava.io.tmpdir=" + dir}, jvmFlags, flags)
	return append(command, "-cp", dir+string(os.PathListSeparator)+jars, "Main"), nil
}
