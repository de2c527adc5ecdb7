#!/bin/sh
# Installs those of the named tools that are missing: cc (for the race detector),
# chromium, java, kcat, make, maven, pgbouncer, postgres.
# Where it cannot, it prints the command that will.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

# The benchmarks and the comparison with Kafka Streams need the compiler too.
has_java() {
	major=$("${JAVA_HOME:+$JAVA_HOME/bin/}javac" -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p')
	[ "${major:-0}" -ge 25 ]
}

has_maven() {
	mvn --version 2>/dev/null | grep -Eq 'Apache Maven (3\.[1-9][0-9]|[4-9])'
}

# Looks where internal/localpg does.
has_postgres() {
	for dir in "$(pg_config --bindir 2>/dev/null)" /usr/lib/postgresql/*/bin /usr/pgsql-*/bin \
		/opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin; do
		[ -x "$dir/postgres" ] && return
	done
	has postgres
}

missing='' apt='' dnf='' brew=''
need() { missing="$missing $1" apt="$apt $2" dnf="$dnf $3" brew="$brew $4"; }
for tool; do
	case $tool in
	cc) has "$(go env CC | cut -d' ' -f1)" || need cc 'gcc libc6-dev' gcc gcc ;;
	chromium) has chromium || need chromium chromium chromium chromium ;;
	java) has_java || need java openjdk-25-jdk-headless java-latest-openjdk-devel openjdk ;;
	kcat) has kcat || need kcat kcat kcat kcat ;;
	make) has make || need make make make make ;;
	maven) has_maven || need maven maven maven maven ;;
	pgbouncer) has pgbouncer || has /usr/sbin/pgbouncer || need pgbouncer pgbouncer pgbouncer pgbouncer ;;
	postgres) has_postgres || need postgres postgresql postgresql-server postgresql@17 ;;
	*) echo "$0: unknown tool $tool" >&2 && exit 2 ;;
	esac
done
[ -n "$missing" ] || exit 0

versions='JAVA_HOME or PATH must lead to a JDK of version 25 or later, and PATH to Maven 3.10 or later.'
fail() {
	printf 'Missing:%s. %s\n' "$missing" "$1" >&2
	exit 1
}

if has apt-get; then
	sudo=''
	if [ "$(id -u)" != 0 ]; then
		sudo='sudo -n'
		$sudo true 2>/dev/null || fail "Run: sudo apt-get install$apt"
	fi
	echo "installing$apt" >&2
	$sudo apt-get update -qq
	# shellcheck disable=SC2086 # a list of packages
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $apt || fail "$versions"
	case $missing in *java*) has_java || fail "$versions" ;; esac
	case $missing in *maven*) has_maven || fail "$versions" ;; esac
elif has dnf; then
	fail "Run: sudo dnf install$dnf"
elif has brew; then
	case $missing in *java*) brew="$brew && export JAVA_HOME=$(brew --prefix openjdk)" ;; esac
	fail "Run: brew install$brew"
else
	fail "Use your system's package manager. $versions"
fi
