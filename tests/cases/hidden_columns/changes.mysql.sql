UPDATE computed SET a = NULL WHERE id = 1;
UPDATE computed SET label = 'b', hidden = 6 WHERE id = 2;
DELETE FROM computed WHERE id = 3;
INSERT INTO computed (id, a, tags) VALUES (4, 4, '[4]');
DELETE FROM generated_key LIMIT 1;
UPDATE parts SET id = id + 10;
