# Makes the server's files in $FOLDER if they are not there, and runs it.
set -eu
cd "$FOLDER"

# PostgreSQL refuses to run as root.
as_user=
if [ "$(id -u)" = 0 ]; then
	chown nobody .
	as_user="setpriv --reuid nobody --regid $(id -g nobody) --clear-groups"
fi

# They get their name once they are whole, so a start that was cut off is made again.
if [ ! -d data ]; then
	rm -rf new
	$as_user initdb -D new --username postgres --auth-host scram-sha-256 --auth-local peer --encoding UTF8 --no-locale
	mv new data
fi

# At every start, so that usher rotate works. A secret has only letters and digits.
echo "ALTER ROLE postgres PASSWORD '$PASSWORD'" | $as_user postgres --single -D data -c exit_on_error=on postgres >/dev/null

exec $as_user postgres -D data -h "$NOMAD_IP_sql" -p "$NOMAD_PORT_sql" -c unix_socket_directories=
