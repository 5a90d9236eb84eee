UPDATE t SET k = 'x';
