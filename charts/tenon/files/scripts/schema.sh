# Brings both of Temporal's databases to this version's schema. Each step leaves alone what is already done.
set -eu

migrate() {
  export SQL_DATABASE="$1"
  until temporal-sql-tool setup-schema -v 0.0; do
    echo "Waiting for PostgreSQL at $SQL_HOST"
    sleep 2
  done
  temporal-sql-tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate temporal temporal
migrate temporal_visibility visibility
