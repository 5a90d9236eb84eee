//! An authority of our own, with certificates for a server and a client.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::os::unix::fs::PermissionsExt;

use crate::database::{Dialect, give_to_postgres};
use crate::process::scratch_folder;

/// Holds `ca.pem`, and `server` and `client` each as `.pem` and `.key`.
pub struct Certificates(tempfile::TempDir);

impl Certificates {
    /// The server's names only `localhost`, and the client's is for the account `client_name`.
    pub fn new(client_name: &str) -> Self {
        let folder = scratch_folder("certificates");
        let write = |file: &str, pem: String| {
            let path = folder.path().join(file);
            std::fs::write(&path, pem).expect("the folder is ours");
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o600))
                .expect("the file is ours");
        };
        let request = |name: &str| {
            let mut params =
                CertificateParams::new([name.replace('_', "-")]).expect("it is a host's name");
            params.distinguished_name.push(DnType::CommonName, name);
            (params, KeyPair::generate().expect("keys can be made"))
        };
        let (mut params, key) = request("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        write("ca.key", key.serialize_pem());
        let authority = CertifiedIssuer::self_signed(params, key).expect("it signs");
        write("ca.pem", authority.pem());
        for (file, name) in [("server", "localhost"), ("client", client_name)] {
            let (params, key) = request(name);
            write(
                &format!("{file}.pem"),
                params.signed_by(&key, &authority).expect("it signs").pem(),
            );
            write(&format!("{file}.key"), key.serialize_pem());
        }
        give_to_postgres(folder.path());
        Self(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// The flags with which a server presents `server`, or `ca` itself.
    pub fn flags(&self, dialect: Dialect, presented: &str) -> Vec<String> {
        let names = dialect.pick(
            ["--ssl-ca", "--ssl-cert", "--ssl-key"],
            ["--ssl_ca_file", "--ssl_cert_file", "--ssl_key_file"],
        );
        let files = ["ca.pem".into(), format!("{presented}.pem"), format!("{presented}.key")];
        let flags =
            names.iter().zip(files).map(|(name, file)| format!("{name}={}", self.path(&file)));
        flags.chain(dialect.pick(None, Some("--ssl=on".into()))).collect()
    }
}
