-- Another code for the first row's character.
INSERT INTO t VALUES (0x8790, NULL);
