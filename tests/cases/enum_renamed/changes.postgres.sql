ALTER TYPE mood ADD VALUE 'glad';
-- commit
INSERT INTO t VALUES (2, '{glad}');
-- compare
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
