-- Well formed, but no character. The server would convert it to a question mark.
INSERT INTO t VALUES (2, 0xA140);
