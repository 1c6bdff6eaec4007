# Starts PostgreSQL with Temporal's two databases. Unlike the image's own entry point, it sets the password at every
# start, so a Secret that was lost or changed never locks Temporal out of its data.
set -eu

case $POSTGRES_PASSWORD in
  "" | *[\"\'\\]* | *[![:graph:]]*)
    # Temporal pastes the password into YAML as it is.
    echo "The database password must not be empty, or hold quotes, backslashes, spaces or a final newline." >&2
    exit 1 ;;
esac

run_sql() {
  postgres --single -D "$1" -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null
}

if [ ! -d "$PGDATA" ]; then
  # Moved into place only when complete, so an interrupted first start is simply begun again.
  rm -rf "$PGDATA.new"
  initdb --pgdata="$PGDATA.new" --username="$PGUSER" --encoding=UTF8 --locale=C --no-instructions --auth=reject
  printf '%s\n' "local all all trust" "host all all all scram-sha-256" >"$PGDATA.new/pg_hba.conf"
  printf 'CREATE DATABASE %s\n' temporal temporal_visibility | run_sql "$PGDATA.new"
  sync "$PGDATA.new/pg_hba.conf"
  mv "$PGDATA.new" "$PGDATA"
fi

# Mounting a volume can widen its permissions, which PostgreSQL refuses.
chmod 700 "$PGDATA"
# A crash leaves this lock naming process 1. That is now this shell, which PostgreSQL would take for a running server.
rm -f "$PGDATA/postmaster.pid"
printf "ALTER ROLE %s PASSWORD '%s'\n" "$PGUSER" "$POSTGRES_PASSWORD" | run_sql "$PGDATA"
exec postgres --unix_socket_directories="$PGHOST" "$@"
