UPDATE t SET id = id + 10;
