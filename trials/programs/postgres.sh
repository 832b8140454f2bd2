#!/usr/bin/env bash
# Starts PostgreSQL, and uses it over a socket and over TCP.
set -euo pipefail

PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
export PGDATA=data PGDATABASE=postgres PGHOST=$PWD
PGPORT=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export PGPORT
rm -rf data
initdb --no-sync > /dev/null
pg_ctl --wait --silent --log log --options "-F -k $PWD" start
trap 'pg_ctl --silent --mode immediate stop' EXIT
pgbench --initialize --quiet --scale 2 2> /dev/null
pgbench --host localhost --client 2 --transactions 2000 > /dev/null
psql -At -c "select 'ok transactions ' || count(*) from pgbench_history"
PGOPTIONS='-c parallel_setup_cost=0 -c parallel_tuple_cost=0' \
    psql -At -c "select 'ok parallel query ' || count(*) from pgbench_accounts where filler is not null"
