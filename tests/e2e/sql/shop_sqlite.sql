CREATE TABLE kinds (big, tiny, word, bytes, broken, endless);
INSERT INTO kinds VALUES (9007199254740993, 0.1 + 0.2, 'é"\', x'00ff', CAST(x'c328' AS TEXT), 9e999);
CREATE TABLE counted (id INTEGER PRIMARY KEY AUTOINCREMENT);
INSERT INTO counted VALUES (NULL);
CREATE VIRTUAL TABLE notes USING fts5 (body);
INSERT INTO notes VALUES ('a quick brown fox');
CREATE VIEW joined_on_it AS SELECT ssn FROM (SELECT '' AS ssn) FULL JOIN customers USING (ssn);
CREATE VIEW of_the_catalog AS SELECT sql FROM sqlite_master;
ANALYZE;
