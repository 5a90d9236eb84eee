UPDATE t SET n = NEXTVAL(counter) + 10;
-- compare
CREATE SEQUENCE later NOCACHE;
SET column_compression_zlib_wrap = ON;
INSERT INTO t (id, six, packed, n) VALUES (UUID(), '::1', REPEAT('x', 500), NEXTVAL(later));
DELETE FROM t WHERE n = 11;
