INSERT INTO orders VALUES (2, 200, '5500', 'y');
UPDATE orders SET id = 3, total = 300 WHERE id = 1;
INSERT INTO log_a VALUES (1);
INSERT INTO log_tmp VALUES (1);
INSERT INTO `odd name` VALUES (1);
ALTER TABLE unselected ADD more INT;
TRUNCATE log_tmp;
