//! How to reach HBase: its own client's properties, from `hbase-site.xml` and from the URL.

use std::path::{Path, PathBuf};

use rowferry_model::{Error, Result};

use crate::endpoint::{Host, parse_hosts};
use crate::site::{self, Properties};

const QUORUM: &str = "hbase.zookeeper.quorum";
const CLIENT_PORT: &str = "hbase.zookeeper.property.clientPort";
const REGISTRY: &str = "hbase.client.registry.impl";
const BOOTSTRAP_SERVERS: &str = "hbase.client.bootstrap.servers";
const MASTERS: &str = "hbase.masters";
const TLS: &str = "hbase.client.netty.tls.enabled";
const ZNODE: &str = "zookeeper.znode.parent";
const AUTHENTICATION: &str = "hbase.security.authentication";
const PROTECTION: &str = "hbase.rpc.protection";
const MASTER_PRINCIPAL: &str = "hbase.master.kerberos.principal";
const REGION_SERVER_PRINCIPAL: &str = "hbase.regionserver.kerberos.principal";
const KEYTAB: &str = "hbase.client.keytab.file";
const PRINCIPAL: &str = "hbase.client.keytab.principal";
const MAX_CELL: &str = "hbase.client.keyvalue.maxsize";

pub(crate) const URL_PARAMETERS: [&str; 8] = [
    ZNODE,
    AUTHENTICATION,
    PROTECTION,
    MASTER_PRINCIPAL,
    REGION_SERVER_PRINCIPAL,
    KEYTAB,
    PRINCIPAL,
    MAX_CELL,
];

pub(crate) const ZOOKEEPER_PORT: u16 = 2181;
pub(crate) const MASTER_PORT: u16 = 16_000;
const REGION_SERVER_PORT: u16 = 16_020;
const USUAL_MAX_CELL_BYTES: usize = 10 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HbaseSettings {
    pub registry: Registry,
    /// Those of the registry. Never empty.
    pub hosts: Vec<Host>,
    pub namespace: String,
    pub login: Login,
    pub max_cell_bytes: usize,
}

/// What tells where the master and `hbase:meta` are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Registry {
    Zookeeper { parent: String },
    Rpc,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Login {
    Simple { user: String },
    Kerberos(Kerberos),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kerberos {
    /// With none, the ticket cache is used.
    pub keytab: Option<PathBuf>,
    pub principal: Option<String>,
    /// In these two, `_HOST` stands for the server's name.
    pub master_principal: String,
    pub region_server_principal: String,
    /// Those that we accept, the preferred one first.
    pub protections: Vec<Protection>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    pub const STRONGEST_FIRST: [Self; 3] = [Self::Privacy, Self::Integrity, Self::Authentication];

    pub fn name(self) -> &'static str {
        ["authentication", "integrity", "privacy"][self as usize]
    }
}

/// What a URL says. The site file supplies the rest.
#[derive(Debug, Clone, PartialEq)]
pub struct HbaseUrl {
    pub(crate) is_rpc: bool,
    pub(crate) hosts: Vec<Host>,
    pub(crate) namespace: String,
    pub(crate) user: Option<String>,
    pub(crate) parameters: Properties,
    /// A relative keytab starts from here.
    pub(crate) folder: PathBuf,
}

impl HbaseUrl {
    /// Reads the site file, which only a command that connects needs.
    pub fn resolve(&self) -> Result<HbaseSettings> {
        let site = std::env::var_os("HBASE_CONF_DIR").filter(|dir| !dir.is_empty());
        let site = site.map(|dir| site::read(&Path::new(&dir).join("hbase-site.xml")));
        self.clone().with_site(site.transpose()?.unwrap_or_default())
    }

    fn with_site(self, mut properties: Properties) -> Result<HbaseSettings> {
        properties.extend(self.parameters);
        let properties = Lookup(properties);
        if properties.get(TLS)?.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return Err(Error::config(format!(
                "{TLS} asks for TLS, which rowferry lacks for HBase"
            ))
            .with_fix(format!("encrypt with Kerberos instead, by {PROTECTION} = privacy")));
        }
        let site_wants_rpc = properties.get(REGISTRY)?.is_some_and(|class| !class.contains("ZK"));
        let is_rpc = self.is_rpc || (self.hosts.is_empty() && site_wants_rpc);
        let parent = properties.get(ZNODE)?.unwrap_or("hbase").trim_matches('/');
        let max_cell = properties.number::<i64>(MAX_CELL)?.map(usize::try_from);
        Ok(HbaseSettings {
            registry: match is_rpc {
                true => Registry::Rpc,
                false => Registry::Zookeeper { parent: format!("/{parent}") },
            },
            hosts: if self.hosts.is_empty() { properties.hosts(is_rpc)? } else { self.hosts },
            namespace: self.namespace,
            login: properties.login(self.user, &self.folder)?,
            max_cell_bytes: match max_cell {
                None => USUAL_MAX_CELL_BYTES,
                Some(Ok(bytes @ 1..)) => bytes,
                Some(_) => usize::MAX,
            },
        })
    }
}

pub(crate) fn namespace(name: String) -> Result<String> {
    if name.is_empty() {
        return Ok("default".into());
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.len() <= 200 && name.chars().all(is_allowed) && name != "hbase" {
        return Ok(name);
    }
    Err(Error::config("the target URL's path cannot name a namespace").with_fix(format!(
        "use letters, digits and `_`, and not `hbase`; a znode goes in ?{ZNODE}=/hbase"
    )))
}

struct Lookup(Properties);

impl Lookup {
    fn get(&self, name: &str) -> Result<Option<&str>> {
        match self.0.get(name) {
            Some(value) if value.contains("${") => Err(Error::config(format!(
                "{name} holds a variable, which rowferry does not expand"
            ))
            .with_fix("write its value out")),
            value => Ok(value.map(String::as_str)),
        }
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| Error::config(format!("{name} is no number in its range")))
        };
        self.get(name)?.map(parse).transpose()
    }

    fn hosts(&self, is_rpc: bool) -> Result<Vec<Host>> {
        let (name, port) = match is_rpc {
            false => (QUORUM, self.number(CLIENT_PORT)?.unwrap_or(ZOOKEEPER_PORT)),
            true if self.0.contains_key(BOOTSTRAP_SERVERS) => {
                (BOOTSTRAP_SERVERS, REGION_SERVER_PORT)
            }
            true => (MASTERS, MASTER_PORT),
        };
        let list = self.get(name)?.ok_or_else(|| {
            Error::config(format!(
                "the target URL names no host, and no hbase-site.xml gives {name}"
            ))
            .with_fix("write it like hbase://zk1,zk2:2181/namespace, or set HBASE_CONF_DIR")
        })?;
        // Unlike in a URL, a host with no port does not take its neighbour's.
        let hosts = list.split(',').map(|host| parse_hosts(host.trim(), port));
        let hosts: Result<Vec<_>, _> = hosts.collect();
        Ok(hosts.map_err(|fault| Error::config(format!("{name} {fault}")))?.concat())
    }

    fn login(&self, user: Option<String>, folder: &Path) -> Result<Login> {
        let keytab = self.get(KEYTAB)?;
        let method = self.get(AUTHENTICATION)?.or(keytab.and(Some("kerberos")));
        match method.map(str::to_ascii_lowercase).as_deref() {
            None | Some("simple") => {
                let variables = ["HADOOP_USER_NAME", "USER"].into_iter().flat_map(std::env::var);
                let user = user.into_iter().chain(variables).find(|user| !user.is_empty());
                return Ok(Login::Simple { user: user.unwrap_or_else(|| "rowferry".into()) });
            }
            Some("kerberos") => {}
            Some(_) => {
                return Err(Error::config(format!("{AUTHENTICATION} must be simple or kerberos")));
            }
        }
        let (master, region_server) =
            (self.get(MASTER_PRINCIPAL)?, self.get(REGION_SERVER_PRINCIPAL)?);
        let service =
            |own: Option<&str>| own.or(master).or(region_server).unwrap_or("hbase/_HOST").into();
        Ok(Login::Kerberos(Kerberos {
            keytab: keytab.map(|path| crate::secret::locate(folder, Path::new(path))),
            principal: user.or(self.get(PRINCIPAL)?.map(str::to_owned)),
            master_principal: service(master),
            region_server_principal: service(region_server),
            protections: self.protections()?,
        }))
    }

    fn protections(&self) -> Result<Vec<Protection>> {
        let Some(list) = self.get(PROTECTION)? else {
            return Ok(Protection::STRONGEST_FIRST.into());
        };
        let named = |name: &str| {
            let is_named = |level: &Protection| level.name().eq_ignore_ascii_case(name.trim());
            Protection::STRONGEST_FIRST.into_iter().find(is_named).ok_or_else(|| {
                Error::config(format!("{PROTECTION} must be authentication, integrity or privacy"))
            })
        };
        list.split(',').map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::parse_hbase;

    fn settings(url: &str, site: &[(&str, &str)]) -> Result<HbaseSettings> {
        let site = site.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let (scheme, rest) = url.split_once("://").unwrap();
        parse_hbase(rest, scheme != "hbase", Path::new("/etc"))?.with_site(site)
    }

    fn hosts(url: &str, site: &[(&str, &str)]) -> Vec<String> {
        settings(url, site).unwrap().hosts.iter().map(Host::to_string).collect()
    }

    #[test]
    fn the_url_overrides_the_site_file() {
        let site = [(QUORUM, "a, b:1,c"), (CLIENT_PORT, "2"), (ZNODE, "/site")];
        assert_eq!(hosts("hbase:///shop", &site), ["a:2", "b:1", "c:2"]);
        assert_eq!(hosts("hbase://x,y", &site), ["x:2181", "y:2181"]);
        assert_eq!(hosts("hbase+rpc://m/shop", &site), ["m:16000"]);
        let found = settings("hbase://?zookeeper.znode.parent=/url/", &site).unwrap();
        assert_eq!(found.registry, Registry::Zookeeper { parent: "/url".into() });
        assert_eq!(found.namespace, "default");
        let site = [(REGISTRY, "RpcConnectionRegistry"), (BOOTSTRAP_SERVERS, "r")];
        assert_eq!(hosts("hbase://", &site), ["r:16020"]);
    }

    #[test]
    fn a_keytab_implies_kerberos_at_the_strongest_level_on_offer() {
        let found = settings("hbase://zk/shop?hbase.client.keytab.file=my.keytab", &[]).unwrap();
        let Login::Kerberos(kerberos) = found.login else { panic!("{found:?}") };
        assert_eq!(kerberos.keytab, Some("/etc/my.keytab".into()));
        assert_eq!(kerberos.protections, Protection::STRONGEST_FIRST);
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (url, site, phrase) in [
            ("hbase:///shop", (ZNODE, "/x"), QUORUM),
            ("hbase:///shop", (QUORUM, "${zk}"), "variable"),
            ("hbase:///shop", (QUORUM, "a,,b"), "bad host"),
            ("hbase://zk/shop", (TLS, "true"), "TLS"),
            ("hbase://zk/shop", (MAX_CELL, "10m"), MAX_CELL),
            ("hbase://zk/shop?hbase.rpc.protection=most", (AUTHENTICATION, "Kerberos"), PROTECTION),
            ("hbase://zk/hbase-secure", (ZNODE, "/x"), ZNODE),
            ("hbase://zk/shop?sslmode=require", (ZNODE, "/x"), "parameter"),
            ("hbase://me:hunter2@zk/shop", (ZNODE, "/x"), "password"),
        ] {
            let error = settings(url, &[site]).unwrap_err().to_string();
            assert!(error.contains(phrase) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
