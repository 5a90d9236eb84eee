CREATE TABLE first_table (id INT PRIMARY KEY, v INT);
INSERT INTO first_table VALUES (1, 1);
