-- One row that describes every table that could be selected, as of one moment. It takes no lock on
-- any of them. $1 names our publication.
WITH RECURSIVE
  publication AS (SELECT xmin, * FROM pg_publication WHERE pubname = $1),
  roots AS (
    SELECT c.*, n.nspname
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
      AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
      AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e'))
  ),
  tree (root, id, parent, linked_by, linked_at) AS (
    SELECT oid, oid, NULL::oid, NULL::text, NULL::text FROM roots
    UNION ALL
    SELECT root, inhrelid, inhparent, i.xmin::text, i.cmin::text
    FROM tree JOIN pg_inherits AS i ON inhparent = id JOIN pg_class AS c ON c.oid = inhrelid
    WHERE c.relispartition AND NOT inhdetachpending
  ),
  parts AS (
    SELECT root, json_agg(json_build_object(
      'id', id::int8,
      'parent', parent::int8,
      'name', id::regclass::text,
      'kind', relkind,
      'is_logged', relpersistence = 'p',
      'file', relfilenode::int8,
      'toast_id', nullif(reltoastrelid, 0)::int8,
      'linked_by', linked_by,
      -- ATTACH PARTITION updates the columns in the very command that links the table.
      'is_born_linked', linked_by IS NOT NULL
        AND linked_by = (SELECT xmin::text FROM pg_attribute WHERE (attrelid, attnum) = (id, -1))
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND (xmin::text, cmin::text) = (linked_by, linked_at)),
      'rows', greatest(reltuples, 0)::int8,
      'bytes', greatest(relpages, 0) * current_setting('block_size')::int8,
      'has_full_identity', relreplident = 'f',
      'identity', ARRAY(
        SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = id AND attnum = ANY (indkey[0:indnkeyatts - 1])
        WHERE indrelid = id AND indimmediate AND indisvalid
          AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END),
      'listing', (
        SELECT json_build_object(
          'id', r.oid::int8,
          'is_filtered', to_jsonb(r) ->> 'prqual' IS NOT NULL,
          'columns', (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = id AND to_jsonb(r) -> 'prattrs' @> to_jsonb(attnum)))
        FROM pg_publication_rel AS r WHERE (prrelid, prpubid) = (id, (SELECT oid FROM publication)))
    ) ORDER BY parent IS NOT NULL, id) AS parts
    FROM tree JOIN pg_class ON oid = id GROUP BY root
  ),
  types (id, inner_types) AS (
    SELECT 0::oid, ARRAY(SELECT DISTINCT atttypid FROM pg_attribute JOIN roots ON attrelid = oid WHERE attnum > 0)
    UNION
    SELECT oid, ARRAY[typbasetype, typelem]
      || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
      || ARRAY(SELECT rngsubtype FROM pg_range WHERE oid IN (rngtypid, rngmultitypid))
    FROM types, unnest(inner_types) AS used JOIN pg_type ON oid = used
  )
SELECT
  (SELECT json_build_object(
    'id', oid::int8,
    'version', xmin::text,
    'owner', pubowner::int8,
    'comment', obj_description(oid, 'pg_publication'),
    'has_all_tables', puballtables,
    'has_all_changes', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
    'is_via_root', pubviaroot,
    'has_generated_columns', to_jsonb(p) ->> 'pubgencols' IS NOT DISTINCT FROM 's',
    'listed', ARRAY(SELECT json_build_array(prrelid::int8, prrelid::regclass::text) FROM pg_publication_rel WHERE prpubid = p.oid)
  ) FROM publication AS p) AS publication,

  ARRAY(SELECT json_build_object(
    'name', json_build_object('schema', nspname, 'name', relname),
    'is_ours', pg_has_role(relowner, 'USAGE'),
    -- A privilege is NULL on what was dropped just now. The next reading shows that it is gone.
    'may_use_schema', coalesce(has_schema_privilege(relnamespace, 'USAGE'), true),
    'may_select_all', coalesce(has_table_privilege(t.oid, 'SELECT'), true),
    'hides_rows', relrowsecurity AND row_security_active(t.oid),
    'schema_listing', (SCHEMA_LISTING),
    'parts', parts,
    'columns', ARRAY(
      SELECT json_build_object(
        'name', attname,
        'number', attnum,
        'version', xmin::text,
        'type_id', atttypid::int8,
        'modifier', atttypmod,
        'declared', format_type(atttypid, atttypmod),
        'generated', attgenerated,
        'may_select', coalesce(has_column_privilege(t.oid, attnum, 'SELECT'), true),
        'nullable', NOT attnotnull OR EXISTS (
          SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1]) = (t.oid, 'n', attnum) AND NOT convalidated))
      FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    'unique_keys', ARRAY(
      SELECT json_build_object(
        'is_primary', indisprimary,
        'is_deferrable', NOT indimmediate,
        'parts', ARRAY(
          SELECT json_build_object(
            'number', indkey[at],
            'descending', indoption[at] = 3,
            'has_usual_order', NOT indisexclusion AND indoption[at] IN (0, 3)
              AND (SELECT opcdefault FROM pg_opclass WHERE oid = indclass[at])
              AND EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attnum, attcollation) = (t.oid, indkey[at], indcollation[at])))
          FROM generate_series(0, indnkeyatts - 1) AS at ORDER BY at))
      FROM pg_index WHERE indrelid = t.oid AND indisunique AND indisvalid AND indpred IS NULL
      ORDER BY indisprimary DESC, indisreplident DESC, indexrelid)
  ) FROM roots AS t JOIN parts ON root = t.oid) AS tables,

  ARRAY(SELECT json_build_object(
    'id', id::int8,
    'schema', typnamespace::regnamespace::text,
    'name', typname,
    'is_enum', typtype = 'e',
    'base', nullif(typbasetype, 0)::int8,
    'modifier', typtypmod,
    'element', CASE WHEN typoutput = 'array_out'::regproc THEN nullif(typelem, 0)::int8 END,
    'delimiter', typdelim,
    'inner_types', inner_types::int8[],
    -- What the text of a stored value depends on.
    'meanings', CASE
      WHEN typtype = 'e' THEN (SELECT json_object_agg('label ' || oid, enumlabel) FROM pg_enum WHERE enumtypid = id)
      WHEN typtype = 'c' THEN json_build_object('fields ' || id,
        ARRAY(SELECT attnum || ':' || atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 ORDER BY attnum)::text)
      WHEN id = 'money'::regtype THEN json_build_object('money', 1234.5::numeric::money::text)
    END
  ) FROM types JOIN pg_type ON oid = id) AS types
