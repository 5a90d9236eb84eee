CREATE TABLE `Select` (`key` INT PRIMARY KEY, `Token` INT, `a b` INT, `q"uote` INT, `back``tick` INT, `it's?` INT, `naïve` INT);
INSERT INTO `Select` VALUES (1, 2, 3, 4, 5, 6, 7);
CREATE TABLE `select` (id INT PRIMARY KEY);
