SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL statement_timeout = 0;
DO $$
DECLARE
    reference record;
BEGIN
    FOR reference IN SELECT conrelid::regclass AS owner, conname FROM pg_constraint
        WHERE contype = 'f' AND connamespace = to_regnamespace(current_schema())
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE', reference.owner, reference.conname);
    END LOOP;
END $$;
SET CONSTRAINTS ALL DEFERRED;
