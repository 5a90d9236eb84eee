//! Source and target URLs. No error quotes any part of one that could be a piece of a password.

use std::fmt;

use percent_encoding::percent_decode_str;
use rowferry_model::{Error, Result};

use crate::tls::TlsParameters;
use crate::{Secret, Tls};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host {
    pub name: String,
    pub port: u16,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]:{}", self.name, self.port)
        } else {
            write!(f, "{}:{}", self.name, self.port)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// MariaDB too. The server says which it is.
    Mysql,
    Postgres,
    Cassandra,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub protocol: Protocol,
    /// Never empty.
    pub hosts: Vec<Host>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// The database or keyspace.
    pub database: String,
    pub tls: Tls,
}

#[derive(Clone, Copy)]
pub(crate) struct Scheme {
    pub(crate) protocol: Protocol,
    pub(crate) role: &'static str,
    pub(crate) names: &'static [&'static str],
    pub(crate) default_port: u16,
    pub(crate) several_hosts: bool,
    pub(crate) example: &'static str,
}

const MYSQL: Scheme = Scheme {
    protocol: Protocol::Mysql,
    role: "source",
    names: &["mysql", "mariadb"],
    default_port: 3306,
    several_hosts: false,
    example: "mysql://user@host:3306/database",
};

const POSTGRES: Scheme = Scheme {
    protocol: Protocol::Postgres,
    names: &["postgres", "postgresql"],
    default_port: 5432,
    example: "postgres://user@host:5432/database",
    ..MYSQL
};

pub(crate) const CASSANDRA: Scheme = Scheme {
    protocol: Protocol::Cassandra,
    role: "target",
    names: &["cassandra"],
    default_port: 9042,
    several_hosts: true,
    example: "cassandra://host1,host2:9042/keyspace",
};

impl Endpoint {
    pub fn source(url: &str) -> Result<Self> {
        let (scheme, rest) =
            split_scheme(url.strip_prefix("jdbc:").unwrap_or(url), &[MYSQL, POSTGRES])?;
        scheme.parse(rest)
    }

    /// With no password given, takes the variable that the server's own client would.
    pub(crate) fn with_usual_password(mut self) -> Self {
        let variable = if self.protocol == Protocol::Postgres { "PGPASSWORD" } else { "MYSQL_PWD" };
        if self.password.is_none() && std::env::var_os(variable).is_some() {
            self.password = Some(Secret::Env(variable.into()));
        }
        self
    }
}

/// Takes a URL that has been parsed without error.
pub fn without_password(url: &str) -> String {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    let (user, _, place, query) = raw_parts(rest);
    let login = if user.is_empty() { String::new() } else { format!("{user}@") };
    let kept = parameters(query).filter(|(name, _)| *name != "password");
    let kept = Vec::from_iter(kept.map(|(name, value)| format!("{name}={value}"))).join("&");
    format!("{scheme}://{login}{place}{}{kept}", if kept.is_empty() { "" } else { "?" })
}

/// User, password, hosts with path, and query. URL libraries take no list of hosts.
fn raw_parts(rest: &str) -> (&str, Option<&str>, &str, &str) {
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once(':').map_or((login, None), |(u, p)| (u, Some(p)));
    (user, password, place, query)
}

fn parameters(query: &str) -> impl Iterator<Item = (&str, &str)> {
    let each = query.split('&').filter(|parameter| !parameter.is_empty());
    each.map(|parameter| parameter.split_once('=').unwrap_or((parameter, "")))
}

/// Finds the URL's scheme among `schemes`, and gives what follows it.
pub(crate) fn split_scheme<'a>(url: &'a str, schemes: &[Scheme]) -> Result<(Scheme, &'a str)> {
    let (name, rest) = url.trim().split_once("://").unwrap_or_default();
    match schemes.iter().find(|scheme| scheme.names.contains(&&*name.to_ascii_lowercase())) {
        Some(scheme) => Ok((*scheme, rest)),
        None => {
            let names: Vec<_> = schemes.iter().flat_map(|scheme| scheme.names).copied().collect();
            Err(schemes[0].error(&format!("must start with {}://", names.join(":// or "))))
        }
    }
}

/// A host with no port takes that of the last host.
pub(crate) fn parse_hosts(list: &str, default_port: u16) -> Result<Vec<Host>, &'static str> {
    let mut hosts = Vec::new();
    let mut shared_port = None;
    for text in list.rsplit(',') {
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !text.ends_with(']') => {
                (name, Some(port.parse().map_err(|_| "has a bad port")?))
            }
            _ => (text, None),
        };
        let shared_port = *shared_port.get_or_insert(port.unwrap_or(default_port));
        let name = match url::Host::parse(name).map_err(|_| "has a bad host")? {
            url::Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        hosts.insert(0, Host { name, port: port.unwrap_or(shared_port) });
    }
    Ok(hosts)
}

pub(crate) struct UrlParts<'a> {
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) hosts: &'a str,
    pub(crate) path: String,
    /// All but `user` and `password`.
    pub(crate) parameters: Vec<(&'a str, String)>,
}

impl Scheme {
    pub(crate) fn cut<'a>(&self, rest: &'a str) -> Result<UrlParts<'a>> {
        let (user, password, place, query) = raw_parts(rest);
        let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
        let (mut user, mut password) =
            (self.decode(user)?, password.map(|text| self.decode(text)).transpose()?);
        let mut parameters = Vec::new();
        for (name, value) in self::parameters(query) {
            match (name, self.decode(value)?) {
                ("user", value) => user = value,
                ("password", value) => password = Some(value),
                other => parameters.push(other),
            }
        }
        let (user, path) = (Some(user).filter(|user| !user.is_empty()), path.trim_end_matches('/'));
        Ok(UrlParts { user, password, hosts, path: self.decode(path)?, parameters })
    }

    pub(crate) fn parse(&self, rest: &str) -> Result<Endpoint> {
        let UrlParts { user, password, hosts, path, parameters } = self.cut(rest)?;
        let mut tls = TlsParameters::default();
        // Ignoring one could mean plain text where TLS was asked for.
        for (name, value) in parameters {
            if !tls.take(name, value).map_err(|fault| self.error(fault))? {
                return Err(self.error(
                    "has a parameter other than `user`, `password` and those for TLS, such as \
                     `sslmode` and `ssl-ca`",
                ));
            }
        }
        let endpoint = Endpoint {
            protocol: self.protocol,
            hosts: self.hosts(hosts)?,
            user,
            password: password.map(Secret::Literal),
            database: path,
            tls: tls.finish(self.protocol).map_err(|fault| self.error(fault))?,
        };
        if endpoint.database.is_empty() {
            return Err(self.error("has no name after the host"));
        }
        if endpoint.tls.requires_channel_binding && self.protocol != Protocol::Postgres {
            return Err(self.error("asks for channel binding, which only PostgreSQL has"));
        }
        Ok(endpoint)
    }

    pub(crate) fn hosts(&self, list: &str) -> Result<Vec<Host>> {
        let hosts = parse_hosts(list, self.default_port).map_err(|fault| self.error(fault))?;
        if hosts.len() > 1 && !self.several_hosts {
            return Err(self.error("takes one host"));
        }
        Ok(hosts)
    }

    fn decode(&self, text: &str) -> Result<String> {
        let decoded = percent_decode_str(text).decode_utf8();
        Ok(decoded.map_err(|_| self.error("has a % escape that is not UTF-8"))?.into_owned())
    }

    pub(crate) fn error(&self, fault: &str) -> Error {
        Error::config(format!("the {} URL {fault}", self.role)).with_fix(format!(
            "write it like {}, with %XX for any ? or % in a password",
            self.example
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(rest: &str) -> Vec<String> {
        CASSANDRA.parse(rest).unwrap().hosts.iter().map(Host::to_string).collect()
    }

    #[test]
    fn hosts_share_the_last_port() {
        assert_eq!(hosts("a,b:1,c:2/k"), ["a:2", "b:1", "c:2"]);
        assert_eq!(hosts("[::1],b/k"), ["[::1]:9042", "b:9042"]);
    }

    #[test]
    fn logins_are_decoded() {
        for url in ["mysql://me:p%3F@s/s@db/shop", "jdbc:mysql://db/shop?user=me&password=p%3F@s/s"]
        {
            let endpoint = Endpoint::source(url).unwrap();
            assert_eq!(endpoint.user.as_deref(), Some("me"));
            assert_eq!(endpoint.password.unwrap().reveal().unwrap(), "p?@s/s");
            assert_eq!(endpoint.database, "shop");
            let bare = Endpoint::source(&without_password(url)).unwrap();
            assert_eq!(bare, Endpoint { password: None, ..Endpoint::source(url).unwrap() });
        }
    }

    #[test]
    fn errors_never_quote_the_password() {
        for url in [
            "mysql://me:hunter2@db",
            "mysql://me:hunter2?x@db/shop",
            "mysql://me:hunter2@db:x/shop",
            "mysql://me:hunter2@db/shop?ssl-mode=hunter2",
            "me:hunter2@db/shop",
        ] {
            let error = Endpoint::source(url).unwrap_err().to_string();
            assert!(error.contains("source URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
