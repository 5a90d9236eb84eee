CREATE TABLE items (id INT PRIMARY KEY, label VARCHAR(20), amount INT);
INSERT INTO items VALUES (1, 'one', 10), (2, 'two', NULL), (3, NULL, NULL), (900, 'last', 9);
CREATE TABLE pairs (a INT, b VARCHAR(5), PRIMARY KEY (b, a));
INSERT INTO pairs VALUES (1, 'x'), (2, 'x');
CREATE TABLE unique_only (code INT NOT NULL UNIQUE, other INT UNIQUE);
ALTER TABLE unique_only REPLICA IDENTITY USING INDEX unique_only_code_key;
INSERT INTO unique_only VALUES (1, NULL), (2, NULL);
CREATE TABLE nothing_yet (id INT PRIMARY KEY);
