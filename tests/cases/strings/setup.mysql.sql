SET sql_mode = '';
CREATE TABLE texts (
  id INT PRIMARY KEY, short CHAR(5), wide CHAR(255), v VARCHAR(300), tiny TINYTEXT, big LONGTEXT,
  old VARCHAR(10) CHARSET utf8mb3, plain VARCHAR(10) CHARSET ascii, western VARCHAR(256) CHARSET latin1,
  e ENUM('2', '1', 'x,y', 'é''😀'), latin_e ENUM('a', '€') CHARSET latin1, s SET('a', 'b', 'ü'));
INSERT INTO texts VALUES
  (1, 'a  ', REPEAT('😀', 255), 'trailing  ', '', REPEAT('é', 70000), 'ß€', 'x', 0x809981, '1', '€', 'a,ü'),
  (2, '', '', CONCAT('nul', CHAR(0), 'inside'), 'tiny', '', '', '', '', 'not a label', 'a', ''),
  (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4, NULL, 'b');
INSERT INTO texts (id, western)
  WITH RECURSIVE bytes (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM bytes WHERE n < 255)
  SELECT 100 + n, CHAR(n) FROM bytes;
CREATE TABLE binaries (id INT PRIMARY KEY, fixed BINARY(255), v VARBINARY(300), b BLOB, spot POINT, m MEDIUMBLOB);
INSERT INTO binaries VALUES (1, 0x0100, 0xFF0000, '', POINT(1.5, -2), REPEAT(0x00FF, 40000)), (2, '', '', 0x20, NULL, NULL);
