-- Everything that the rules need to know about a database, as one JSON document.
WITH extension_members AS (
    SELECT classid, objid FROM pg_depend WHERE deptype = 'e'
), functions AS (
    SELECT p.oid, proname AS name, pronargs > 0 AND pronargs - pronargdefaults <= 1 AS takes_one,
        proargtypes[0] AS first_type,
        provolatile = 'i' AS is_immutable,
        (p.oid < 16384 OR p.oid IN (SELECT objid FROM extension_members WHERE classid = 'pg_proc'::regclass))
            AND NOT prosecdef AS is_shipped
    FROM pg_proc p
), relations AS (
    SELECT c.oid, relkind, nspname AS schema, relname AS bare_name,
        CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END AS name,
        nspname !~ '^pg_' AND nspname <> 'information_schema' AND relkind IN ('r', 'p', 'v', 'm', 'f') AS is_the_firms,
        has_schema_privilege(n.oid, 'USAGE') AS is_reachable
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind NOT IN ('i', 'I', 't')
), view_rules AS (
    SELECT oid, ev_class AS view, ev_action::text AS tree FROM pg_rewrite
    WHERE ev_type = '1' AND ev_class IN (SELECT oid FROM relations WHERE is_the_firms)
), view_reads AS (
    -- pg_depend leaves out the system's own tables and whole-row references; the rule's tree has them.
    SELECT view, found[1]::oid AS relation, CASE WHEN tree ~ ':varattno 0 ' THEN attname END AS column_name
    FROM view_rules CROSS JOIN regexp_matches(tree, ':relid (\d+)', 'g') found
    LEFT JOIN pg_attribute ON attrelid = found[1]::oid AND attnum > 0
    UNION
    SELECT view, refobjid, attname
    FROM view_rules JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = view_rules.oid
    JOIN pg_attribute ON refclassid = 'pg_class'::regclass AND attrelid = refobjid AND attnum = refobjsubid
), view_calls AS (
    SELECT view, found[1]::oid AS function
    FROM view_rules, regexp_matches(tree, ':funcid (\d+) [^{]*?:funcformat 0', 'g') found
    UNION
    SELECT view, refobjid
    FROM view_rules JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = view_rules.oid
    WHERE refclassid = 'pg_proc'::regclass
), reads_by_view AS (
    SELECT view AS oid, json_agg(json_build_array(name, column_name)) AS reads
    FROM view_reads JOIN relations ON oid = relation WHERE relation <> view GROUP BY view
), calls_by_view AS (
    SELECT view AS oid, json_agg(CASE WHEN is_shipped THEN name END) AS calls FROM view_calls JOIN functions ON oid = function GROUP BY view
), parents_by_table AS (
    SELECT inhrelid AS oid, json_agg(name) AS parents FROM pg_inherits JOIN relations ON oid = inhparent GROUP BY inhrelid
), foreign_keys AS (
    SELECT conrelid AS attrelid, own AS attnum, min(name || '.' || attname) AS target
    FROM pg_constraint CROSS JOIN unnest(conkey, confkey) AS pair (own, other)
    JOIN relations ON relations.oid = confrelid JOIN pg_attribute ON attrelid = confrelid AND attnum = other
    WHERE contype = 'f' AND conparentid = 0 GROUP BY 1, 2
), columns_by_table AS (
    SELECT attrelid AS oid, json_agg(json_build_array(
        attname, format_type(atttypid, atttypmod), NOT attnotnull, coalesce(attnum = ANY (conkey), false), target,
        has_column_privilege(attrelid, attnum, 'SELECT')) ORDER BY attnum) AS columns
    FROM pg_attribute LEFT JOIN foreign_keys USING (attrelid, attnum)
    LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'
    WHERE attnum > 0 AND NOT attisdropped AND attrelid IN (SELECT oid FROM relations WHERE is_the_firms)
    GROUP BY attrelid
)
SELECT json_build_object(
    'relations', (SELECT json_agg(json_strip_nulls(json_build_object(
        'name', name, 'schema', schema, 'bare_name', bare_name, 'kind', relkind, 'is_reachable', is_reachable,
        'comment', CASE WHEN is_the_firms THEN obj_description(oid, 'pg_class') END,
        'columns', columns, 'reads', reads, 'calls', calls, 'parents', parents)))
        FROM relations LEFT JOIN columns_by_table USING (oid) LEFT JOIN reads_by_view USING (oid)
        LEFT JOIN calls_by_view USING (oid) LEFT JOIN parents_by_table USING (oid)),
    'functions', (SELECT json_agg(by_name) FROM (
        SELECT name, is_shipped, bool_and(is_immutable) AS is_immutable,
            bool_or(is_shipped OR pg_function_is_visible(functions.oid)) AS is_visible, bool_or(takes_one) AS takes_value,
            bool_or(takes_one AND typtype IN ('c', 'p', 'd')) AS takes_row
        FROM functions LEFT JOIN pg_type ON pg_type.oid = first_type GROUP BY name, is_shipped) by_name),
    'own_operators', (SELECT coalesce(json_agg(oprname), '[]') FROM (
        SELECT oprname FROM pg_operator JOIN functions ON functions.oid = oprcode
        GROUP BY oprname HAVING NOT bool_or(is_shipped)) by_name),
    'plain_types', (SELECT json_agg(typname) FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype = 'b')
)::text
