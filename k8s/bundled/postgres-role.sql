-- Gives Chancery an ordinary role that owns its database. The superuser, `postgres`, is left without
-- a password, so it can connect only from inside the Postgres container.
-- The image runs this on an empty volume. Run as `chancery`, it converts a volume on which that
-- role is still the superuser. It is idempotent.
\set ON_ERROR_STOP on
\set password `printf %s "${POSTGRES_PASSWORD:-$(cat "$POSTGRES_PASSWORD_FILE")}"`

-- The bootstrap superuser cannot be demoted, only renamed, and not by itself.
SELECT session_user = 'chancery' AND rolsuper AS needs_rename FROM pg_roles WHERE rolname = session_user \gset
\if :needs_rename
  DROP ROLE IF EXISTS chancery_upgrade;
  CREATE ROLE chancery_upgrade SUPERUSER LOGIN;
  \connect - chancery_upgrade
\else
  \connect - postgres
\endif

BEGIN;
\if :needs_rename
  ALTER ROLE chancery RENAME TO postgres;
\endif
ALTER ROLE postgres PASSWORD NULL;
SELECT 'CREATE ROLE chancery LOGIN' WHERE to_regrole('chancery') IS NULL \gexec
ALTER ROLE chancery PASSWORD :'password';
ALTER DATABASE chancery OWNER TO chancery;

-- REASSIGN OWNED refuses the bootstrap superuser. Indexes and sequences follow their tables.
SELECT format('ALTER SCHEMA %I OWNER TO chancery', nspname)
FROM pg_namespace WHERE starts_with(nspname, 'chancery') \gexec
SELECT format('ALTER TABLE %s OWNER TO chancery', c.oid::regclass)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v') AND (starts_with(nspname, 'chancery') OR nspname = 'public') \gexec
SELECT format('ALTER ROUTINE %s OWNER TO chancery', p.oid::regprocedure)
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE starts_with(nspname, 'chancery') \gexec
COMMIT;

\connect - postgres
DROP ROLE IF EXISTS chancery_upgrade;
-- An open connection keeps the privileges that it logged in with.
SELECT count(pg_terminate_backend(pid)) AS closed_connections
FROM pg_stat_activity WHERE usename = 'postgres' AND client_addr IS NOT NULL AND pid <> pg_backend_pid();
