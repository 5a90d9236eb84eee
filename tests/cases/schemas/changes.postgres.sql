UPDATE orders SET id = 2;
INSERT INTO sales.orders VALUES (2, 'b');
INSERT INTO sales.refunds VALUES (1);
INSERT INTO private.orders VALUES (1);
UPDATE private.orders SET keyless = 2;
