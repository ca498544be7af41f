-- Runs for each commit, so every step must be safe to repeat.
\set ON_ERROR_STOP on
\getenv database PGDATABASE

SELECT format('CREATE DATABASE %I', :'database')
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'database') \gexec

\connect :database

BEGIN;
CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, item text NOT NULL);
CREATE TABLE IF NOT EXISTS migrations (id serial PRIMARY KEY, commit text NOT NULL);
INSERT INTO migrations (commit) VALUES (:'commit');
COMMIT;
