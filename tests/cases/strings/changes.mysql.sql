UPDATE texts SET id = id + 1000;
UPDATE binaries SET id = id + 10;
