SET sql_mode = '';
UPDATE t SET id = CONCAT('f', SUBSTRING(id, 2));
