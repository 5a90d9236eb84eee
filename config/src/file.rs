//! The TOML file. Errors give a line number but never quote the line, which may hold a password.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use rowferry_model::cells::CellLayout;
use rowferry_model::schema::Type;
use rowferry_model::selection::{Pattern, Selection, TableRule};
use rowferry_model::{Error, Result, cast};
use serde::Deserialize;
use toml::Spanned;
use toml::de::DeTable;

use crate::cells::CellSettings;
use crate::known_keys::unknown_keys;
use crate::secret::locate;
use crate::upkeep::{VerifySection, is_other};
use crate::{
    Config, Consistency, DEFAULT_NAME, DEFAULT_WORKERS, Endpoint, Loaded, Protocol, Secret, Target,
};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_WORKERS: usize = 64;
const MAX_POSTGRES_NAME_BYTES: usize = 63;

#[derive(Deserialize)]
struct File {
    name: Option<Spanned<String>>,
    state_dir: Option<PathBuf>,
    on_bad_row: Option<Spanned<String>>,
    schema_changes: Option<Spanned<String>>,
    verify: Option<VerifySection>,
    source: EndpointSection,
    target: EndpointSection,
    metrics: Option<MetricsSection>,
    #[serde(default)]
    snapshot: SnapshotSection,
    #[serde(default)]
    table: Vec<TableSection>,
}

#[derive(Deserialize)]
#[serde(expecting = "a section with a `url`")]
struct EndpointSection {
    url: Spanned<String>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    #[serde(default)]
    skip: Vec<String>,
    publication: Option<Spanned<String>>,
    #[serde(default)]
    replication: BTreeMap<String, std::num::NonZeroU32>,
    local_dc: Option<String>,
    consistency: Option<Spanned<String>>,
    family: Option<String>,
    encoding: Option<String>,
    salt_buckets: Option<i64>,
}

#[derive(Deserialize)]
#[serde(expecting = "a section")]
struct MetricsSection {
    listen: Option<Spanned<String>>,
}

#[derive(Deserialize, Default)]
#[serde(expecting = "a section")]
struct SnapshotSection {
    workers: Option<Spanned<usize>>,
    max_rows_per_second: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a [[table]] section")]
struct TableSection {
    from: Spanned<String>,
    to: Option<String>,
    columns: Option<Vec<String>>,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    rename: BTreeMap<String, String>,
    #[serde(default)]
    types: BTreeMap<String, String>,
    family: Option<String>,
    encoding: Option<String>,
    salt_buckets: Option<i64>,
}

pub fn load(path: &Path) -> Loaded {
    read_text(path).map_or_else(|problem| (None, vec![problem]), |text| parse(path, &text))
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    match read {
        Ok(size) if size as u64 <= MAX_FILE_BYTES => Ok(text),
        Ok(_) => Err(Error::config("the file is over 8 MiB").at(path.display())),
        Err(error) => Err(Error::config(error.to_string()).at(path.display())),
    }
}

fn parse(path: &Path, text: &str) -> Loaded {
    let mut reader = Reader { folder: path.parent().unwrap_or(Path::new("")), found: Vec::new() };
    let config = reader.read(text);
    reader.found.sort_by_key(|(offset, _)| *offset);
    let (mut line, mut counted) = (1, 0);
    let locate = |(offset, error): (usize, Error)| {
        let passed = text.as_bytes().get(counted..offset).unwrap_or_default();
        line += passed.iter().filter(|&&byte| byte == b'\n').count();
        counted = offset;
        error.at(format_args!("{}, line {line}", path.display()))
    };
    (config, reader.found.into_iter().map(locate).collect())
}

struct Reader<'a> {
    /// Relative paths start from here.
    folder: &'a Path,
    /// Problems, by byte offset.
    found: Vec<(usize, Error)>,
}

impl Reader<'_> {
    fn read(&mut self, text: &str) -> Option<Config> {
        let document = self.syntax(DeTable::parse(text))?;
        self.found.extend(unknown_keys(document.get_ref()));
        let file = self.syntax(File::deserialize(toml::de::Deserializer::from(document)))?;

        let name = file.name.as_ref().and_then(|name| {
            self.value(name, crate::check_name(name.get_ref())).map(|()| name.get_ref().as_str())
        });
        let name = name.unwrap_or(DEFAULT_NAME);
        let source = self.value(&file.source.url, self.source(&file.source));
        let consistency = file.target.consistency.as_ref();
        let consistency =
            consistency.and_then(|name| self.value(name, Consistency::parse(name.get_ref())));
        let target = self.value(&file.target.url, self.target(&file.target, consistency));
        // With no target to go by, these are checked as HBase's.
        let base = target.as_ref().map_or(Some(CellLayout::default()), Target::default_cells);
        let EndpointSection { family, encoding, salt_buckets, url, .. } = &file.target;
        let cells = CellSettings { family, encoding, salt_buckets }.over(base.as_ref());
        let cells = self.value(url, cells).unwrap_or(base);
        let publication = file.source.publication.and_then(|name| {
            let checked = publication(name.get_ref(), source.as_ref());
            self.value(&name, checked)
        });
        let listen = file.metrics.and_then(|metrics| metrics.listen);
        let metrics_listen = listen.and_then(|text| self.value(&text, address(text.get_ref())));
        let workers = file.snapshot.workers;
        let workers = workers.and_then(|count| self.value(&count, worker_count(*count.get_ref())));
        let rate = file.snapshot.max_rows_per_second;
        let max_rows_per_second =
            rate.and_then(|rate| self.value(&rate, row_rate(*rate.get_ref())));
        let rules = file
            .table
            .iter()
            .filter_map(|table| self.value(&table.from, rule(table, cells.as_ref())));
        let selection = Selection::new(rules.collect(), &file.source.skip).with_cells(cells);
        let mut choice = |setting, value: Option<Spanned<String>>, values| {
            value
                .and_then(|value| self.value(&value, is_other(setting, value.get_ref(), values)))
                .unwrap_or(false)
        };
        let parks_bad_rows = choice("on_bad_row", file.on_bad_row, ["halt", "park"]);
        let halts_on_schema_changes =
            choice("schema_changes", file.schema_changes, ["follow", "halt"]);
        let verify = file.verify.and_then(|section| self.value(&section.every, section.schedule()));
        let state_dir = file.state_dir.unwrap_or_else(|| crate::default_state_dir(name));
        Some(Config {
            name: name.to_owned(),
            state_dir: self.folder.join(state_dir),
            source: source?.with_usual_password(),
            publication,
            target: target?,
            selection,
            workers: workers.unwrap_or(DEFAULT_WORKERS),
            max_rows_per_second,
            metrics_listen,
            parks_bad_rows,
            halts_on_schema_changes,
            verify,
        })
    }

    fn syntax<T>(&mut self, result: Result<T, toml::de::Error>) -> Option<T> {
        let note = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            self.found.push((offset, Error::config(without_quoted_value(error.message()))));
        };
        result.map_err(note).ok()
    }

    fn value<T, U>(&mut self, place: &Spanned<U>, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.found.push((place.span().start, error))).ok()
    }

    fn source(&self, section: &EndpointSection) -> Result<Endpoint> {
        let mut endpoint = Endpoint::source(section.url.get_ref())?;
        endpoint.tls.resolve_paths(self.folder);
        self.add_password(section, &mut endpoint).map(|()| endpoint)
    }

    fn target(
        &self,
        section: &EndpointSection,
        consistency: Option<Consistency>,
    ) -> Result<Target> {
        let mut target = Target::parse(section.url.get_ref(), self.folder)?;
        let has_password = section.password_file.is_some() || section.password_env.is_some();
        match &mut target {
            Target::Cassandra(settings) => {
                self.add_password(section, &mut settings.endpoint)?;
                settings
                    .replication
                    .extend(section.replication.iter().map(|(dc, n)| (dc.clone(), n.get())));
                settings.local_dc.clone_from(&section.local_dc);
                settings.consistency = consistency.unwrap_or_default();
            }
            Target::Hbase(_) if has_password || !section.replication.is_empty() => {
                return Err(Error::config("HBase takes no password and no `replication`"));
            }
            Target::Hbase(_) if section.local_dc.is_some() || consistency.is_some() => {
                return Err(Error::config("only Cassandra has `local_dc` and `consistency`"));
            }
            Target::Hbase(_) => {}
        }
        Ok(target)
    }

    fn add_password(&self, section: &EndpointSection, endpoint: &mut Endpoint) -> Result<()> {
        let mut passwords = (endpoint.password.take().into_iter())
            .chain(
                section.password_file.as_ref().map(|path| Secret::File(locate(self.folder, path))),
            )
            .chain(section.password_env.clone().map(Secret::Env));
        endpoint.password = passwords.next();
        if passwords.next().is_some() {
            return Err(Error::config("the password is given twice")
                .with_fix("keep one of the URL's password, password_file and password_env"));
        }
        Ok(())
    }
}

/// Serde quotes a string of the wrong type, which may be a URL with its password.
fn without_quoted_value(message: &str) -> String {
    match (message.find(" \""), message.rfind('"')) {
        (Some(start), Some(end)) => format!("{}{}", &message[..start], &message[end + 1..]),
        _ => message.to_owned(),
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or_else(|| {
        Error::config(format!("cannot listen on {text:?}"))
            .with_fix("give an address and a port, like \"127.0.0.1:9464\"")
    })
}

fn worker_count(count: usize) -> Result<usize> {
    if (1..=MAX_WORKERS).contains(&count) {
        return Ok(count);
    }
    Err(Error::config(format!("`workers` must be from 1 to {MAX_WORKERS}")))
}

fn row_rate(rate: i64) -> Result<NonZeroU64> {
    u64::try_from(rate).ok().and_then(NonZeroU64::new).ok_or_else(|| {
        Error::config("`max_rows_per_second` must be 1 or more")
            .with_fix("remove it for no limit, or use `rowferry pause`")
    })
}

fn publication(name: &str, source: Option<&Endpoint>) -> Result<String> {
    if source.is_some_and(|source| source.protocol != Protocol::Postgres) {
        return Err(Error::config("only PostgreSQL has a `publication`"));
    }
    if !(1..=MAX_POSTGRES_NAME_BYTES).contains(&name.len()) {
        return Err(Error::config(format!(
            "`publication` must have 1 to {MAX_POSTGRES_NAME_BYTES} bytes"
        )));
    }
    Ok(name.to_owned())
}

fn column_type((column, name): (&String, &String)) -> Result<(String, Type)> {
    let kind = cast::type_named(name).ok_or_else(|| {
        Error::config(format!("`types` gives {column} the unknown type {name:?}"))
            .with_fix(format!("use one of: {}", cast::type_names().join(", ")))
    })?;
    Ok((column.clone(), kind))
}

fn rule(table: &TableSection, cells: Option<&CellLayout>) -> Result<TableRule> {
    let TableSection { family, encoding, salt_buckets, .. } = table;
    let from = Pattern::new(table.from.get_ref());
    if table.to.as_ref().is_some_and(|to| !to.contains('*')) && from.is_glob() {
        return Err(Error::config("`to` names one table, but `from` is a glob")
            .with_fix("write `*` in it for the source table's name, or give each table a [[table]] of its own"));
    }
    if table.columns.is_some() && !table.exclude.is_empty() {
        return Err(Error::config("this table has both `columns` and `exclude`")
            .with_fix("keep one of them"));
    }
    Ok(TableRule {
        from,
        to: table.to.clone(),
        columns: table.columns.clone(),
        exclude: table.exclude.clone(),
        rename: table.rename.clone(),
        types: table.types.iter().map(column_type).collect::<Result<_>>()?,
        cells: CellSettings { family, encoding, salt_buckets }.over(cells)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDS: &str = "[source]\nurl = 'mysql://me@db/shop'\n[target]\nurl = 'cassandra://c/k'\n";

    fn problems(text: &str) -> Vec<String> {
        parse(Path::new("f.toml"), text).1.iter().map(Error::to_string).collect()
    }

    #[test]
    fn a_windows_file_reads_like_a_clean_one() {
        let clean = format!("name = 'shop'\n{ENDS}[[table]]\nfrom = 'a'\nto = 'b'\n");
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let read = |text| format!("{:?}", parse(Path::new("/etc/f.toml"), text));
        assert_eq!(read(&saved), read(&clean));
        assert!(read(&clean).contains("/etc/shop.state") && read(&clean).ends_with("[])"));
    }

    #[test]
    fn every_mistake_is_reported_with_its_line() {
        let text = format!(
            "Nmae = 'x'\n{ENDS}skip = []\n[snapshot]\nworkers = 0\n[[table]]\nfrom = 'a'\nexlude = []"
        );
        assert_eq!(
            problems(&text),
            [
                "f.toml, line 1: unknown setting `Nmae`\n  fix: the nearest known setting is `name`",
                "f.toml, line 6: unknown setting `skip`\n  fix: move it under [source]",
                "f.toml, line 8: `workers` must be from 1 to 64",
                "f.toml, line 11: unknown setting `exlude`\n  fix: the nearest known setting is `exclude`",
            ]
        );
    }

    #[test]
    fn a_table_overrides_the_targets_cell_layout_and_only_hbase_has_one() {
        let settings = "family = 'd'\nsalt_buckets = 4\n[[table]]\nfrom = 'a'\nencoding = 'Bytes'";
        let text = ENDS.replace("cassandra:", "hbase:") + settings;
        let config = parse(Path::new("f.toml"), &text).0.unwrap();
        let expected = CellLayout {
            family: "d".into(),
            encoding: rowferry_model::cells::Encoding::Bytes,
            salt_buckets: 4,
        };
        assert_eq!(config.selection.rules()[0].cells, Some(expected));
        assert_eq!(problems(&format!("{ENDS}{settings}")).len(), 2);
        for bad in ["family = 'a:b'", "family = ''", "salt_buckets = 257", "encoding = 'utf8'"] {
            assert_eq!(problems(&(ENDS.replace("cassandra:", "hbase:") + bad)).len(), 1, "{bad}");
        }
    }

    #[test]
    fn errors_never_quote_a_password() {
        for text in [
            "source = 'mysql://me:hunter2@db/shop'",
            "[source]\nurl = mysql://me:hunter2@db/shop",
            "[source]\nurl = \"mysql://me:hunter2@db/shop",
        ] {
            let found = problems(text).join("\n");
            assert!(found.contains("line") && !found.contains("hunter2"), "{found}");
        }
    }

    #[test]
    fn a_password_file_loses_only_its_bom_and_line_end() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pw"), "\u{feff} s3 \r\n").unwrap();
        let text = ENDS.replace("[target]", "password_file = 'pw'\n[target]");
        let config = parse(&folder.path().join("f.toml"), &text).0.unwrap();
        assert_eq!(config.source.password.unwrap().reveal().unwrap(), " s3 ");
    }
}
