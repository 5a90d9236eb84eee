//! MariaDB's GTIDs. A position is the last one of each replication domain, so it orders
//! transactions only as long as each domain's numbers rise.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct DomainGtid {
    pub(super) domain: u32,
    pub(super) server: u32,
    pub(super) number: u64,
}

impl fmt::Display for DomainGtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.domain, self.server, self.number)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Domains(BTreeMap<u32, DomainGtid>);

impl Domains {
    /// Reads the server's form, such as `0-1-55,2-1-7`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut domains = Self::default();
        for gtid in text.split(',').filter(|gtid| !gtid.is_empty()) {
            let (domain, rest) = gtid.split_once('-')?;
            let (server, number) = rest.split_once('-')?;
            let (domain, server) = (domain.parse().ok()?, server.parse().ok()?);
            domains.advance(DomainGtid { domain, server, number: number.parse().ok()? });
        }
        Some(domains)
    }

    pub(super) fn advance(&mut self, gtid: DomainGtid) {
        self.0.insert(gtid.domain, gtid);
    }

    pub(super) fn holds(&self, gtid: &DomainGtid) -> bool {
        self.0.get(&gtid.domain).is_some_and(|last| last.number >= gtid.number)
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        other.0.values().all(|gtid| self.holds(gtid))
    }
}

impl fmt::Display for Domains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gtids: Vec<_> = self.0.values().map(DomainGtid::to_string).collect();
        f.write_str(&gtids.join(","))
    }
}
