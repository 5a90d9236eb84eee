UPDATE t SET id = id || 7;
-- compare
UPDATE t SET words = NULL, raw = '{}' WHERE id = '{1,-2,7}';
