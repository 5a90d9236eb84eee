CREATE TABLE second_table (id int PRIMARY KEY);
INSERT INTO second_table VALUES (1), (2);
INSERT INTO first_table VALUES (2, 2);
-- compare
DELETE FROM second_table WHERE id = 1;
CREATE SCHEMA later;
CREATE TABLE later.heir (PRIMARY KEY (id)) INHERITS (first_table);
INSERT INTO later.heir VALUES (1, 7);
-- compare
UPDATE first_table SET v = v + 1;
