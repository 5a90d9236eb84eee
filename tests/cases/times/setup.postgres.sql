SET TimeZone = 'Asia/Kolkata';
CREATE TABLE times (id int PRIMARY KEY, d date, ts timestamp, tz timestamptz, ms timestamp(3), t time);
INSERT INTO times VALUES
  (1, 'infinity', 'infinity', 'infinity', 'infinity', '00:00'),
  (2, '-infinity', '-infinity', '-infinity', '-infinity', '23:59:59.999999'),
  (3, '4713-01-01 BC', '0001-12-31 23:59:59.999999 BC', '0044-03-15 12:00 BC', '1969-12-31 23:59:59.999', '00:00:00.5'),
  (4, '5874897-12-31', '294246-12-31 23:59:59.999999', '1850-01-01 00:00', '2024-02-29 12:00', '12:00'),
  (5, '0001-02-29 BC', '1969-12-31 23:59:59.9999', '2020-06-01 00:00:00.000001', '1582-10-10 00:00', NULL);
