# shellcheck shell=bash disable=SC2154
# Three PostgreSQL servers on loopback: one with TLS, and a primary with a streaming replica. Only
# the tests of replicas use that pair, so its primary can be idle.

find_postgres() {
    { command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb; } | sort -V | tail -n 1
}
[[ -x $(find_postgres) ]] || debian_packages postgresql
command -v openssl >/dev/null || debian_packages openssl
postgres_bin=$(dirname "$(realpath "$(find_postgres)")")
postgres_home=$scratch/postgres
mkdir "$postgres_home"

# certify NAME OPTION...: makes NAME.key and NAME.pem.
certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
        -keyout "$postgres_home/$1.key" -out "$postgres_home/$1.pem" "${@:2}" 2>/dev/null
}
certify authority
certify stranger
certify localhost -CA "$postgres_home/authority.pem" -CAkey "$postgres_home/authority.key" \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost
echo secret-of-postgres >"$postgres_home/password"

# PostgreSQL will not run as root.
as_owner=(env -C "$postgres_home" PGPASSWORD=secret-of-postgres)
if [[ $(id -u) == 0 ]]; then
    chmod o+x "$scratch"
    chown -R nobody "$postgres_home"
    as_owner+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi

# start_postgres NAME OPTION...: serves the folder NAME, and exports its port as DAYBOOK_TEST_NAME_PORT.
start_postgres() {
    port=$(free_port)
    export "DAYBOOK_TEST_${1^^}_PORT=$port"
    start "$1" "${as_owner[@]}" "$postgres_bin/postgres" -D "$1" -h 127.0.0.1 -p "$port" -k '' \
        -c fsync=off -c shared_buffers=32MB -c max_prepared_transactions=4 "${@:2}"
    wait_for "$1" "$postgres_bin/pg_isready" -h 127.0.0.1 -p "$port"
}

for cluster in postgres primary; do
    "${as_owner[@]}" "$postgres_bin/initdb" --no-sync --no-locale --encoding UTF8 --username postgres \
        --auth scram-sha-256 --pwfile password "$cluster" >/dev/null
done
start_postgres postgres -c ssl=on -c ssl_cert_file=../localhost.pem -c ssl_key_file=../localhost.key
start_postgres primary -c autovacuum=off
"${as_owner[@]}" "$postgres_bin/pg_basebackup" -h 127.0.0.1 -p "$port" -U postgres --no-sync \
    --checkpoint fast --write-recovery-conf -D replica
# It pings an idle primary after half of this.
start_postgres replica -c wal_receiver_timeout=10s
export DAYBOOK_TEST_CERTIFICATES=$postgres_home
