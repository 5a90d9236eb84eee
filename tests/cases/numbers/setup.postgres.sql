CREATE TABLE numbers (id int PRIMARY KEY, b bool, s int2, i int4, l int8, f float4, d float8, n numeric, fixed numeric(65, 30));
INSERT INTO numbers VALUES
  (1, true, -32768, -2147483648, -9223372036854775808, 1234567.5, 0.1, 1.500, -99999999999999999999999999999999999.999999999999999999999999999999),
  (2, false, 32767, 2147483647, 9223372036854775807, 'NaN', '-Infinity', 1e1000, 0),
  (3, NULL, 0, 0, 0, '1.4e-45', '4.9e-324', -1e-1000, 1e-30),
  (4, NULL, 0, 0, 0, '-0', '-0', 0.000, NULL);
