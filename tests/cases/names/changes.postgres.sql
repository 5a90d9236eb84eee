UPDATE "it's ""odd"""."Select" SET "key" = 8, "q""uote" = NULL;
INSERT INTO "select" VALUES (1);
