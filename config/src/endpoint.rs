//! Source and target URLs. No error quotes any part of one that could be a piece of a password.

use std::fmt;

use percent_encoding::percent_decode_str;
use rowferry_model::{Error, Result};

use crate::Secret;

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// Never empty.
    pub hosts: Vec<Host>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// The database or keyspace.
    pub database: String,
}

struct Scheme {
    role: &'static str,
    name: &'static str,
    default_port: u16,
    several_hosts: bool,
    example: &'static str,
}

const MYSQL: Scheme = Scheme {
    role: "source",
    name: "mysql",
    default_port: 3306,
    several_hosts: false,
    example: "mysql://user@host:3306/database",
};

const CASSANDRA: Scheme = Scheme {
    role: "target",
    name: "cassandra",
    default_port: 9042,
    several_hosts: true,
    example: "cassandra://host1,host2:9042/keyspace",
};

impl Endpoint {
    pub fn source(url: &str) -> Result<Self> {
        MYSQL.parse(url.strip_prefix("jdbc:").unwrap_or(url))
    }

    pub fn target(url: &str) -> Result<Self> {
        CASSANDRA.parse(url)
    }
}

impl Scheme {
    // URL libraries take no list of hosts, so the few parts are cut out here.
    fn parse(&self, url: &str) -> Result<Endpoint> {
        let rest = match url.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case(self.name) => rest,
            _ => return Err(self.error(&format!("must start with {}://", self.name))),
        };
        let (rest, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let (user, password) = login.split_once(':').map_or((login, None), |(u, p)| (u, Some(p)));
        let mut endpoint = Endpoint {
            hosts: self.parse_hosts(hosts)?,
            user: Some(self.decode(user)?).filter(|user| !user.is_empty()),
            password: password.map(|text| self.decode(text)).transpose()?.map(Secret::Literal),
            database: self.decode(database.trim_end_matches('/'))?,
        };
        for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("user", user)) => endpoint.user = Some(self.decode(user)?),
                Some(("password", text)) => {
                    endpoint.password = Some(Secret::Literal(self.decode(text)?));
                }
                // Ignoring one could mean plain text where TLS was asked for.
                _ => {
                    return Err(self.error(
                        "takes no parameters but `user` and `password`; TLS is not supported yet",
                    ));
                }
            }
        }
        if endpoint.database.is_empty() {
            return Err(self.error("has no name after the host"));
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
            "mysql://me:hunter2@db/shop?ssl-mode=REQUIRED",
            "me:hunter2@db/shop",
        ] {
            let error = Endpoint::source(url).unwrap_err().to_string();
            assert!(error.contains("source URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
