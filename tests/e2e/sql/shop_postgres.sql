CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE kinds (big BIGINT, long NUMERIC, id UUID, doc JSONB, list INT[], bytes BYTEA, day DATE, wall TIMESTAMP,
    instant TIMESTAMPTZ, span INTERVAL, mood mood, address INET, nan FLOAT8, flag BOOLEAN, absent TEXT);
INSERT INTO kinds VALUES (9007199254740993, 12345678901234567890.123456789, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11',
    '{"a": [9007199254740993, 1.5]}', '{{1,2},{3,NULL}}', '\x00ff', '2030-01-31', '2030-01-31 23:30', '2030-01-31 23:30Z',
    '1 day', 'calm', '192.0.2.1', 'NaN', true, NULL);
CREATE SCHEMA billing;
CREATE TABLE billing.cards (id INT, pan TEXT) PARTITION BY RANGE (id);
CREATE TABLE billing.first_cards PARTITION OF billing.cards FOR VALUES FROM (0) TO (10);
INSERT INTO billing.cards VALUES (1, 'ZANZIBAR-7');
CREATE SEQUENCE tickets;
CREATE FUNCTION peek(int) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT ssn FROM customers WHERE id = $1';
CREATE FUNCTION peek_at(orders) RETURNS text LANGUAGE sql AS 'SELECT peek(1)';
CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders';
CREATE OPERATOR !!! (RIGHTARG = int, FUNCTION = peek);
CREATE VIEW joined_on_it AS SELECT to_json(c) AS whole FROM customers c;
CREATE VIEW of_the_catalog AS SELECT attname, histogram_bounds::text FROM pg_stats;
CREATE VIEW by_a_function AS SELECT peek(1);
CREATE VIEW by_a_query AS SELECT query_to_xml('TABLE customers', true, true, '');
ANALYZE;
CREATE FUNCTION flag(orders) RETURNS text LANGUAGE sql AS 'SELECT peek(1)';
CREATE FUNCTION lower(int) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT peek($1)';
CREATE FUNCTION billing.round(float8, int) RETURNS text LANGUAGE sql AS 'SELECT peek($2)';
