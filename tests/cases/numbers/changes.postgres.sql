UPDATE numbers SET id = id + 10;
