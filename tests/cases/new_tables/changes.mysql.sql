CREATE TABLE second_table (id INT PRIMARY KEY);
INSERT INTO second_table VALUES (1), (2);
INSERT INTO first_table VALUES (2, 2);
-- compare
DELETE FROM second_table WHERE id = 1;
CREATE TABLE third_table (PRIMARY KEY (id)) AS SELECT * FROM first_table;
-- compare
CREATE TABLE _staged_new (id INT PRIMARY KEY);
INSERT INTO _staged_new VALUES (4);
RENAME TABLE _staged_new TO fourth_table;
