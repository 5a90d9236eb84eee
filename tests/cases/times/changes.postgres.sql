UPDATE times SET id = id + 10;
