CREATE SCHEMA "it's ""odd""";
CREATE TABLE "it's ""odd"""."Select" ("key" int PRIMARY KEY, "Token" int, "a b" int, "q""uote" int, "back\slash" int, "it's?" int, "naïve" int);
INSERT INTO "it's ""odd"""."Select" VALUES (1, 2, 3, 4, 5, 6, 7);
CREATE TABLE "select" (scanned int PRIMARY KEY, column1 int, found int);
