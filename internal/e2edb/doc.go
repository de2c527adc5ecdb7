// Package e2edb tests whole apps that commit to PostgreSQL and Pebble, in this
// process and as processes that are killed and frozen. It has only tests.
package e2edb
