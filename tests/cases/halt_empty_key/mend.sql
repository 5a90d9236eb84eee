UPDATE t SET code = 'x';
