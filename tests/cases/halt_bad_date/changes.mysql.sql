SET sql_mode = '';
UPDATE t SET day = '2019-00-07';
