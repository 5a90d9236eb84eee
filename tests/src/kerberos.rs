//! A real Kerberos KDC.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use crate::installed;
use crate::process::{Server, free_port, scratch_folder};

pub const REALM: &str = "ROWFERRY.TEST";

pub struct Kdc {
    folder: PathBuf,
    pub server: Option<Server>,
}

impl Kdc {
    pub fn start() -> Self {
        let (folder, port) = (scratch_folder("kdc"), free_port());
        let path = folder.path().display();
        let settings = format!(
            "[libdefaults]
             default_realm = {REALM}
             rdns = false
             dns_canonicalize_hostname = false
             dns_lookup_kdc = false
             udp_preference_limit = 1
             clockskew = 2
             [realms]
             {REALM} = {{
             kdc = 127.0.0.1:{port}
             kdc_listen = 127.0.0.1:{port}
             kdc_tcp_listen = 127.0.0.1:{port}
             database_name = {path}/principals
             key_stash_file = {path}/stash
             max_renewable_life = 1d
             }}
             [logging]
             kdc = STDERR
             default = STDERR"
        );
        let settings: String = settings.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        let mut kdc = Self { folder: folder.path().to_owned(), server: None };
        std::fs::write(kdc.path("krb5.conf"), settings).expect("the folder is ours");
        kdc.run("sbin/kdb5_util", &["create", "-s", "-P", "master key"]);
        let mut command = vec!["env".to_owned()];
        command.extend(kdc.variables().map(|(name, value)| format!("{name}={value}")));
        command.extend([program("sbin/krb5kdc"), "-n".into()]);
        let server = kdc.server.insert(Server::start(folder, command));
        server.await_ready(|| TcpStream::connect(("127.0.0.1", port)).ok());
        kdc
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.join(file).display().to_string()
    }

    /// What a client needs to find this KDC, `kinit`, and a ticket cache of its own.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("KRB5_CONFIG", self.path("krb5.conf")),
            ("KRB5_KDC_PROFILE", self.path("krb5.conf")),
            ("KRB5CCNAME", self.path("tickets")),
            ("PATH", program("bin")),
        ]
    }

    /// Creates the principal, and gives the path of its keytab.
    pub fn keytab(&self, principal: &str) -> String {
        let path = self.path(&format!("{}.keytab", principal.replace('/', "_")));
        self.admin(&["addprinc", "-randkey", principal]);
        self.admin(&["ktadd", "-k", &path, principal]);
        path
    }

    #[track_caller]
    pub fn admin(&self, words: &[&str]) {
        self.run("sbin/kadmin.local", &[&["-p", "admin"], words].concat());
    }

    #[track_caller]
    pub fn run(&self, name: &str, arguments: &[&str]) {
        let output = Command::new(program(name)).args(arguments).envs(self.variables()).output();
        let output = output.expect("the program starts");
        assert!(output.status.success(), "{name} {arguments:?}: {output:?}");
    }
}

fn program(name: &str) -> String {
    installed("ROWFERRY_KERBEROS_HOME").join(name).display().to_string()
}
