//! Source and target URLs. No error quotes any part of one that could be a piece of a password.

use std::fmt;

use percent_encoding::percent_decode_str;
use rowferry_model::{Error, Result};

use crate::tls::TlsParameters;
use crate::{Secret, Tls};

#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// For sources only.
    pub tls: Tls,
}

struct Scheme {
    protocol: Protocol,
    role: &'static str,
    names: &'static [&'static str],
    default_port: u16,
    several_hosts: bool,
    example: &'static str,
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

const CASSANDRA: Scheme = Scheme {
    protocol: Protocol::Cassandra,
    role: "target",
    names: &["cassandra"],
    default_port: 9042,
    several_hosts: true,
    example: "cassandra://host1,host2:9042/keyspace",
};

impl Endpoint {
    pub fn source(url: &str) -> Result<Self> {
        Self::parse(url.strip_prefix("jdbc:").unwrap_or(url), &[MYSQL, POSTGRES])
    }

    pub fn target(url: &str) -> Result<Self> {
        Self::parse(url, &[CASSANDRA])
    }

    fn parse(url: &str, schemes: &[Scheme]) -> Result<Self> {
        let (name, rest) = url.trim().split_once("://").unwrap_or_default();
        match schemes.iter().find(|scheme| scheme.names.contains(&&*name.to_ascii_lowercase())) {
            Some(scheme) => scheme.parse(rest),
            None => {
                let names: Vec<_> =
                    schemes.iter().flat_map(|scheme| scheme.names).copied().collect();
                Err(schemes[0].error(&format!("must start with {}://", names.join(":// or "))))
            }
        }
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

impl Scheme {
    // URL libraries take no list of hosts, so the few parts are cut out here.
    fn parse(&self, rest: &str) -> Result<Endpoint> {
        let (rest, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let (user, password) = login.split_once(':').map_or((login, None), |(u, p)| (u, Some(p)));
        let (mut user, mut password) =
            (self.decode(user)?, password.map(|text| self.decode(text)).transpose()?);
        let mut tls = TlsParameters::default();
        for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = self.decode(value)?;
            // Ignoring one could mean plain text where TLS was asked for.
            match name {
                "user" => user = value,
                "password" => password = Some(value),
                _ if self.protocol == Protocol::Cassandra => {
                    return Err(self.error("takes no parameters but `user` and `password`"));
                }
                _ if tls.take(name, value).map_err(|fault| self.error(fault))? => {}
                _ => {
                    return Err(self.error(
                        "has a parameter other than `user`, `password` and those for TLS, such as \
                         `sslmode` and `ssl-ca`",
                    ));
                }
            }
        }
        let endpoint = Endpoint {
            protocol: self.protocol,
            hosts: self.parse_hosts(hosts)?,
            user: Some(user).filter(|user| !user.is_empty()),
            password: password.map(Secret::Literal),
            database: self.decode(database.trim_end_matches('/'))?,
            tls: tls.finish().map_err(|fault| self.error(fault))?,
        };
        if endpoint.database.is_empty() {
            return Err(self.error("has no name after the host"));
        }
        if endpoint.tls.requires_channel_binding && self.protocol != Protocol::Postgres {
            return Err(self.error("asks for channel binding, which only PostgreSQL has"));
        }
        Ok(endpoint)
    }

    /// A host with no port takes that of the last host.
    fn parse_hosts(&self, list: &str) -> Result<Vec<Host>> {
        let mut hosts = Vec::new();
        let mut shared_port = None;
        for text in list.rsplit(',') {
            let (name, port) = match text.rsplit_once(':') {
                Some((name, port)) if !text.ends_with(']') => {
                    (name, Some(port.parse().map_err(|_| self.error("has a bad port"))?))
                }
                _ => (text, None),
            };
            let shared_port = *shared_port.get_or_insert(port.unwrap_or(self.default_port));
            let name = match url::Host::parse(name).map_err(|_| self.error("has a bad host"))? {
                url::Host::Ipv6(address) => address.to_string(),
                host => host.to_string(),
            };
            hosts.insert(0, Host { name, port: port.unwrap_or(shared_port) });
        }
        if hosts.len() > 1 && !self.several_hosts {
            return Err(self.error("takes one host"));
        }
        Ok(hosts)
    }

    fn decode(&self, text: &str) -> Result<String> {
        let decoded = percent_decode_str(text).decode_utf8();
        Ok(decoded.map_err(|_| self.error("has a % escape that is not UTF-8"))?.into_owned())
    }

    fn error(&self, fault: &str) -> Error {
        Error::config(format!("the {} URL {fault}", self.role)).with_fix(format!(
            "write it like {}, with %XX for any ? or % in a password",
            self.example
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(url: &str) -> Vec<String> {
        Endpoint::target(url).unwrap().hosts.iter().map(Host::to_string).collect()
    }

    #[test]
    fn hosts_share_the_last_port() {
        assert_eq!(hosts("cassandra://a,b:1,c:2/k"), ["a:2", "b:1", "c:2"]);
        assert_eq!(hosts("cassandra://[::1],b/k"), ["[::1]:9042", "b:9042"]);
    }

    #[test]
    fn logins_are_decoded() {
        for url in ["mysql://me:p%3F@s/s@db/shop", "jdbc:mysql://db/shop?user=me&password=p%3F@s/s"]
        {
            let endpoint = Endpoint::source(url).unwrap();
            assert_eq!(endpoint.user.as_deref(), Some("me"));
            assert_eq!(endpoint.password.unwrap().reveal().unwrap(), "p?@s/s");
            assert_eq!(endpoint.database, "shop");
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
