UPDATE shapes SET id = 2;
