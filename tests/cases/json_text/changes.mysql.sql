UPDATE documents SET id = id + 100;
-- compare
UPDATE documents SET doc = JSON_REMOVE(JSON_SET(doc, '$.large', 'now short'), '$.inline') WHERE id = 114;
