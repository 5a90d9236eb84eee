UPDATE texts SET id = id + 1000;
