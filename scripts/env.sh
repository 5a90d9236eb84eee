# shellcheck shell=bash
# Source this after scripts/setup. It points the tests at the installed servers, and links a
# prebuilt RocksDB, which saves ten minutes of C++ compilation for each profile.

export ROWFERRY_TOOLS="${ROWFERRY_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/rowferry}"
export ROWFERRY_MYSQL_HOME="$ROWFERRY_TOOLS/mysql-${ROWFERRY_MYSQL_VERSION:-8.4.2}"
export ROWFERRY_CASSANDRA_HOME="$ROWFERRY_TOOLS/cassandra-5.0.9"
export ROWFERRY_HBASE_HOME="$ROWFERRY_TOOLS/hbase-2.6.4"
export ROWFERRY_HBASE_SHELL_HOME="$ROWFERRY_TOOLS/hbase-shell-2.4.17"
export ROWFERRY_KERBEROS_HOME="$ROWFERRY_TOOLS/kerberos"
export ROWFERRY_SQOOP_HOME="$ROWFERRY_TOOLS/sqoop-1.4.7"
export ROWFERRY_JAVA_HOME="$ROWFERRY_TOOLS/openjdk-17"
export ROWFERRY_JAVA8_HOME="$ROWFERRY_TOOLS/openjdk-8"
export ROWFERRY_DEBIAN_HOME="$ROWFERRY_TOOLS/debian-12"
export ROWFERRY_PROMETHEUS_HOME="$ROWFERRY_TOOLS/prometheus"
export ROWFERRY_PYTHON_HOME="$ROWFERRY_TOOLS/python-tools"
export ROWFERRY_ROCKSDB_HOME="$ROWFERRY_TOOLS/rocksdb-11.8.1"
export ROCKSDB_LIB_DIR="$ROWFERRY_ROCKSDB_HOME/lib"
export RUSTFLAGS="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"

# PostgreSQL refuses to run as root, and no other user can enter root's home.
if [ "$(id -u)" -eq 0 ]; then
  export ROWFERRY_POSTGRES_HOME="/var/cache/rowferry/postgres-${ROWFERRY_POSTGRES_VERSION:-18.6}"
else
  export ROWFERRY_POSTGRES_HOME="$ROWFERRY_TOOLS/postgres-${ROWFERRY_POSTGRES_VERSION:-18.6}"
fi
