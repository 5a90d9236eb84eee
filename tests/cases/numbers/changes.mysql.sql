UPDATE integers SET id = id + 10;
UPDATE fractions SET id = id + 10;
