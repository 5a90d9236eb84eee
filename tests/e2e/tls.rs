//! TLS and passwords, against each server.

use rowferry_tests::certificates::Certificates;
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::rig::{Outcome, PASSWORD, Rig};

use crate::{numbered_table, rig_from, rig_on};

fn start_with(dialect: Dialect, certificates: &Certificates, presented: &str) -> Database {
    let flags = certificates.flags(dialect, presented);
    Database::start(dialect, &Vec::from_iter(flags.iter().map(String::as_str)))
}

fn check(rig: &Rig, host: &str, parameters: &str) -> Outcome {
    rig.configure_with_url(
        &format!("{}?{parameters}", rig.source_url().replace("127.0.0.1", host)),
        "",
    );
    rig.rowferry("check")
}

fn each_mode_verifies_what_it_says_and_never_falls_back(dialect: Dialect) {
    let [certificates, strangers] = ["tls_certified", "nobody"].map(Certificates::new);
    let source = start_with(dialect, &certificates, "server");
    let rig = rig_from("tls_modes", &source);
    let (name, ca, other_ca) = (&rig.name, certificates.path("ca.pem"), strangers.path("ca.pem"));
    let [mode, ca_file, require, verify_ca, verify_full] = dialect.pick(
        ["ssl-mode", "ssl-ca", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"],
        ["sslmode", "sslrootcert", "require", "verify-ca", "verify-full"],
    );
    numbered_table(&rig, "t", 3);

    // The server takes plain text too, so a fallback would succeed.
    check(&rig, "127.0.0.1", "sslmode=disable").expect(0, &[]);
    check(&rig, "127.0.0.1", &format!("{mode}={require}")).expect(0, &[]);
    check(&rig, "127.0.0.1", &format!("{mode}={verify_ca}&{ca_file}={ca}")).expect(0, &[]);
    check(&rig, "127.0.0.1", &format!("{mode}={verify_full}&{ca_file}={ca}"))
        .expect(78, &["not valid for name"]);
    check(&rig, "localhost", &format!("{mode}={verify_full}"))
        .expect(78, &["UnknownIssuer", "sslrootcert"]);
    for asked in [verify_full, verify_ca, require, "prefer"] {
        check(&rig, "localhost", &format!("{mode}={asked}&{ca_file}={other_ca}"))
            .expect(78, &["TLS to the source failed"]);
    }
    rig.rowferry("run").expect(78, &["TLS to the source failed"]);
    check(&rig, "localhost", &format!("{ca_file}=absent.pem"))
        .expect(78, &["cannot read", "absent.pem"]);
    check(&rig, "localhost", &format!("{ca_file}=pipeline.toml"))
        .expect(78, &["holds no certificate"]);

    // A path starts from the file's folder, and the file may have been saved on Windows.
    std::fs::write(
        rig.path("ca.pem"),
        format!("\u{feff}{}", std::fs::read_to_string(&ca).unwrap().replace('\n', "\r\n")),
    )
    .unwrap();
    let binding = dialect.pick("", "&channel_binding=require");
    for parameters in [format!("{mode}={verify_full}&{ca_file}=ca.pem{binding}"), String::new()] {
        check(&rig, "localhost", &parameters).expect(0, &[]);
        if dialect != Postgres {
            rig.sql(&format!("ALTER USER {name} REQUIRE SSL"));
        }
        let daemon = rig.spawn("run");
        rig.sql("UPDATE t SET n = n + 1");
        assert_eq!(rig.assert_converges(), 3);
        if dialect == Postgres {
            let encrypted = format!(
                "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = '{name}'"
            );
            assert_eq!(source.root().value::<String>(&encrypted), "t");
        }
        daemon.terminate();
    }

    source.root().run(&dialect.pick(
        format!(
            "CREATE USER tls_certified REQUIRE X509; GRANT SELECT ON {name}.* TO tls_certified;
             GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO tls_certified"
        ),
        format!("CREATE ROLE tls_certified LOGIN REPLICATION IN ROLE {name}_app"),
    ));
    let identity = |of: &Certificates| {
        format!(
            "user=tls_certified&password=&sslcert={}&sslkey={}",
            of.path("client.pem"),
            of.path("client.key")
        )
    };
    check(&rig, "localhost", &identity(&certificates)).expect(0, &[]);
    check(&rig, "localhost", &identity(&strangers)).expect(78, &[]);
    check(&rig, "localhost", "user=tls_certified&password=").expect(78, &[]);
}

fn a_self_signed_certificate_can_be_its_own_authority(dialect: Dialect) {
    let certificates = Certificates::new("nobody");
    let source = start_with(dialect, &certificates, "ca");
    let rig = rig_from("tls_self_signed", &source);
    let trust = format!("sslrootcert={}", certificates.path("ca.pem"));
    check(&rig, "localhost", &format!("sslmode=verify-ca&{trust}")).expect(0, &[]);
    check(&rig, "localhost", &format!("sslmode=verify-full&{trust}"))
        .expect(78, &["not valid for name"]);
}

fn a_server_without_tls_is_refused_if_tls_is_asked_for(dialect: Dialect) {
    let source = Database::start(dialect, if dialect == Mysql { &["--tls-version="] } else { &[] });
    let rig = rig_from("tls_absent", &source);
    check(&rig, "127.0.0.1", "").expect(0, &[]);
    for parameters in ["sslmode=require", "useSSL=true", "sslmode=verify-full"] {
        check(&rig, "127.0.0.1", parameters).expect(78, &["the source does not offer it"]);
    }
}

fn passwords_come_from_a_file_or_the_environment(dialect: Dialect) {
    let rig = rig_on("passwords", dialect);
    let (name, url) = (&rig.name, rig.source_url().replace(&format!(":{PASSWORD}"), ""));
    let password = "pä ss'w%40?rd";
    let quoted = format!("'{}'", password.replace('\'', "''"));
    let methods = match dialect {
        Mysql => ["caching_sha2_password", "sha256_password"]
            .map(|plugin| format!("ALTER USER {name} IDENTIFIED WITH {plugin} BY {quoted}"))
            .to_vec(),
        Mariadb => vec![format!("ALTER USER {name} IDENTIFIED BY {quoted}")],
        Postgres => ["scram-sha-256", "md5"]
            .map(|hash| {
                format!("SET password_encryption = '{hash}'; ALTER ROLE {name} PASSWORD {quoted}")
            })
            .to_vec(),
    };
    std::fs::write(rig.path("password"), format!("{password}\n")).unwrap();
    let check = |url: &str, settings: &str, variables: &[(&str, &str)]| {
        rig.configure_with_url(url, settings);
        let outcome =
            rig.spawn_with_variables(&["check", "-c", "pipeline.toml"], variables).finish();
        assert!(!format!("{outcome:?}").contains("w%40"), "the password leaked: {outcome:?}");
        outcome
    };
    for method in methods {
        // MySQL caches a login until the password is set, so each first one here is a full one.
        for url in [format!("{url}?sslmode=disable"), format!("jdbc:{url}")] {
            rig.admin(&method);
            check(&url, "password_file = 'password'", &[]).expect(0, &["No problems"]);
            check(&url, "password_env = 'SECRET'", &[("SECRET", password)]).expect(0, &[]);
            check(&url, "", &[(dialect.pick("MYSQL_PWD", "PGPASSWORD"), password)]).expect(0, &[]);
            let denied = dialect.pick("Access denied", "password authentication failed");
            check(&url, "password_env = 'SECRET'", &[("SECRET", &format!("{password}x"))])
                .expect(78, &[denied]);
        }
    }
}

on_sources! {
    all: [
        each_mode_verifies_what_it_says_and_never_falls_back
        a_self_signed_certificate_can_be_its_own_authority
        a_server_without_tls_is_refused_if_tls_is_asked_for
        passwords_come_from_a_file_or_the_environment
    ]
}
