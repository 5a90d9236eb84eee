//! An authority of our own, with certificates for a server and a client.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rowferry_config::{Tls, TlsMode};
use rustls::ClientConfig;

use crate::database::{Dialect, give_to_postgres};
use crate::process::scratch_folder;

/// Holds `ca.pem`, and `server`, `node` and `client` each as `.pem` and `.key`, and as `.both` in one file.
pub struct Certificates(tempfile::TempDir);

impl Certificates {
    /// The server's names only `localhost`, the node's only 127.0.0.2, and the client's is for the account `client_name`.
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
        for (file, name) in
            [("server", "localhost"), ("node", "127.0.0.2"), ("client", client_name)]
        {
            let (params, key) = request(name);
            let certificate = params.signed_by(&key, &authority).expect("it signs").pem();
            write(&format!("{file}.both"), key.serialize_pem() + &certificate);
            write(&format!("{file}.pem"), certificate);
            write(&format!("{file}.key"), key.serialize_pem());
        }
        give_to_postgres(folder.path());
        Self(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// With these a Cassandra node presents `server` or `node`, and takes only our clients.
    pub fn cassandra_yaml(&self, presented: &str) -> String {
        format!(
            "client_encryption_options: {{enabled: true, optional: false, require_client_auth: true, keystore: '{}', truststore: '{}', \
             ssl_context_factory: {{class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}}}}",
            self.path(&format!("{presented}.both")),
            self.path("ca.pem"),
        )
    }

    /// For the tests' own Cassandra client.
    pub fn client_config(&self) -> Arc<ClientConfig> {
        let tls = Tls {
            mode: TlsMode::Required,
            ca_file: None,
            identity: Some((self.path("client.pem").into(), self.path("client.key").into())),
            requires_channel_binding: false,
        };
        rowferry_tls::client_config("node", &tls, &[]).expect("we wrote the files")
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
