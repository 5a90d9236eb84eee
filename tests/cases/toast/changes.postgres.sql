UPDATE plain SET n = NULL;
UPDATE whole SET n = NULL;
UPDATE long_key SET n = 2;
-- compare
UPDATE plain SET id = 10, other = NULL WHERE id = 1;
UPDATE whole SET id = 10 WHERE id = 1;
-- The row moves on, and another takes its place, before either is looked up.
UPDATE plain SET id = 20 WHERE id = 2;
UPDATE plain SET id = 30 WHERE id = 20;
UPDATE plain SET id = 20 WHERE id = 3;
UPDATE plain SET id = 40 WHERE id = 4;
DELETE FROM plain WHERE id = 40;
INSERT INTO plain VALUES (40, 1, NULL, NULL);
-- A later update in the same window must not lose what an earlier one wrote.
UPDATE plain SET body = noise(290) WHERE id = 5;
UPDATE plain SET n = 5 WHERE id = 5;
DELETE FROM plain WHERE id = 6;
INSERT INTO plain VALUES (6, 1, noise(290), NULL);
UPDATE plain SET n = 6 WHERE id = 6;
