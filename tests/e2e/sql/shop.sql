CREATE TABLE salaries (id INTEGER PRIMARY KEY, person TEXT, hidden_pay TEXT, is_public INTEGER);
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, region TEXT, ssn TEXT, manager INTEGER REFERENCES salaries (id));
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, amount NUMERIC(12, 2), order_date DATE, note TEXT);
CREATE INDEX customers_by_ssn ON customers (ssn);
CREATE VIEW all_of_customers AS SELECT * FROM customers;
CREATE VIEW through_a_view AS SELECT name, ssn AS code FROM all_of_customers;
CREATE VIEW order_totals AS SELECT name, count(*) AS orders FROM customers JOIN orders ON customer_id = customers.id GROUP BY name;
CREATE VIEW paid_staff AS SELECT person FROM salaries WHERE is_public + 0 * length(person) + 0 * length(hidden_pay) = 1;

INSERT INTO salaries VALUES (1, '7', 'ZANZIBAR-1', 1), (2, 'ZANZIBAR-2', 'ZANZIBAR-3', 0);
INSERT INTO customers VALUES (1, 'Ada', 'North', 'ZANZIBAR-4', 1), (2, 'Bo', 'South', 'ZANZIBAR-5', 1), (3, 'Cy', NULL, 'ZANZIBAR-6', 2);
INSERT INTO orders VALUES (1, 1, 0.10, '2030-01-01', 'live update'), (2, 1, 0.20, '2030-01-31', NULL), (3, 2, 0.30, '2030-02-01', 'it''s; -- fine'), (4, 3, 10.05, '2030-02-02', NULL);
