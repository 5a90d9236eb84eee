UPDATE t SET v = 'x';
