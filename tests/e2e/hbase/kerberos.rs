//! A cluster that takes only Kerberos logins, and checks who may do what.

use std::sync::LazyLock;
use std::time::Duration;

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::{Hbase, Options, write_site};
use rowferry_tests::kerberos::{Kdc, REALM};
use rowferry_tests::until;

use super::{KEEPS_DELETES, Rig};
use crate::{numbered_table, rig_between, waits_for};

static SECURE: LazyLock<(Kdc, Hbase)> = LazyLock::new(|| {
    let kdc = Kdc::start();
    let settings = "hbase.rpc.protection=privacy,integrity,authentication";
    let hbase = Hbase::start(Options { kdc: Some(&kdc), settings, ..Options::default() });
    (kdc, hbase)
});

/// Gives the rig, and the keytab of the principal of the same name, who may do `actions` in its namespace.
fn secure_rig(name: &str, actions: &str) -> (Rig, String) {
    let (kdc, hbase) = &*SECURE;
    let mut rig = rig_between(name, &Database::shared(Dialect::Mysql), hbase);
    rig.variables = kdc.variables().into();
    rig.variables[2].1 = rig.path("tickets").display().to_string();
    numbered_table(&rig, "t", 5000);
    rig.hbase("create_namespace $");
    rig.hbase(&format!("grant $ {actions} $"));
    let keytab = kdc.keytab(&rig.name);
    (rig, keytab)
}

fn use_parameters(rig: &Rig, parameters: &str) {
    rig.configure_target(&format!("url = '{}?{parameters}'", rig.target_url()), "");
}

fn kinit(rig: &Rig, keytab: &str, lifetimes: &[&str]) {
    let cache = &rig.variables[2].1;
    SECURE.0.run("bin/kinit", &[lifetimes, &["-c", cache, "-k", "-t", keytab, &rig.name]].concat());
}

#[test]
fn a_keytab_works_at_each_protection_level() {
    let (rig, keytab) = secure_rig("levels", "RWCA");
    for level in ["authentication", "integrity", "privacy"] {
        use_parameters(
            &rig,
            &format!("hbase.client.keytab.file={keytab}&hbase.rpc.protection={level}"),
        );
        rig.sql(&format!("UPDATE t SET note = '{level}'"));
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), 5000);
    }
    let url = format!(
        "hbase+rpc://localhost:{}/{}?hbase.client.keytab.file={keytab}",
        SECURE.1.master_port, rig.name
    );
    rig.configure_target(&format!("url = '{url}'"), "");
    rig.catch_up();
}

/// A connection outlives its ticket, so this takes new ones: a new table starts a new session.
fn assert_outlives_its_ticket(rig: &Rig) {
    let daemon = rig.spawn("run");
    rig.wait();
    std::thread::sleep(Duration::from_secs(25));
    numbered_table(rig, "later", 1);
    assert_eq!(rig.assert_converges(), 5001);
    assert!(!daemon.log().contains("Kerberos"), "{}", daemon.log());
}

#[test]
fn a_ticket_from_a_keytab_is_replaced_in_a_long_run() {
    let (rig, keytab) = secure_rig("short_keytab", "RWCA");
    SECURE.0.admin(&["modprinc", "-maxlife", "12s", &rig.name]);
    use_parameters(
        &rig,
        &format!(
            "hbase.client.keytab.file={keytab}&hbase.client.keytab.principal={}@{REALM}",
            rig.name
        ),
    );
    assert_outlives_its_ticket(&rig);
}

#[test]
fn a_ticket_in_the_cache_is_renewed_in_a_long_run() {
    let (mut rig, keytab) = secure_rig("short_ticket", "RWCA");
    let site = format!(
        "hbase.security.authentication=kerberos hbase.master.kerberos.principal=hbase/_HOST@{REALM}"
    );
    write_site(&rig.path("conf"), &site);
    rig.variables.push(("HBASE_CONF_DIR", rig.path("conf").display().to_string()));
    kinit(&rig, &keytab, &["-l", "16s", "-r", "1h"]);
    assert_outlives_its_ticket(&rig);
}

#[test]
fn a_ticket_that_is_lost_in_a_run_is_an_outage_until_kinit() {
    let (rig, keytab) = secure_rig("lost_ticket", "RWCA");
    use_parameters(&rig, "hbase.security.authentication=kerberos");
    kinit(&rig, &keytab, &[]);
    let _daemon = rig.spawn("run");
    rig.wait();
    std::fs::remove_file(rig.path("tickets")).unwrap();
    numbered_table(&rig, "later", 1);
    until("the failed login to show", || waits_for(&rig, "Kerberos login failed"));
    kinit(&rig, &keytab, &[]);
    assert_eq!(rig.assert_converges(), 5001);
}

#[test]
fn each_failed_login_is_refused_with_its_cause() {
    let (mut rig, keytab) = secure_rig("no_login", "RWCA");
    let with_keytab = |more: &str| format!("hbase.client.keytab.file={keytab}&{more}");
    for (parameters, phrase) in [
        (String::new(), "takes only Kerberos logins"),
        ("hbase.security.authentication=kerberos".into(), "get a ticket with kinit"),
        (
            "hbase.client.keytab.file=missing".into(),
            "missing: the Kerberos login failed: No such file",
        ),
        (
            "hbase.client.keytab.file=pipeline.toml".into(),
            "pipeline.toml: the Kerberos login failed",
        ),
        (with_keytab("hbase.client.keytab.principal=nobody"), "has no key for nobody"),
        (with_keytab("hbase.master.kerberos.principal=unknown/_HOST"), "service unknown/localhost"),
        (
            with_keytab(
                "hbase.master.kerberos.principal=hbase/_HOST&hbase.regionserver.kerberos.principal=other",
            ),
            "service other",
        ),
        (with_keytab(&format!("hbase.master.kerberos.principal={}", rig.name)), "the target says"),
    ] {
        use_parameters(&rig, &parameters);
        rig.rowferry("run").expect(78, &[phrase]);
    }
    rig.target_address = super::rig("no_kerberos").target_address;
    use_parameters(&rig, &with_keytab(""));
    rig.rowferry("run").expect(78, &["the target does not use it"]);
}

#[test]
fn a_denied_permission_is_refused_with_the_grant() {
    let (rig, keytab) = secure_rig("denied", "R");
    use_parameters(&rig, &format!("hbase.client.keytab.file={keytab}"));
    rig.rowferry("run").expect(78, &["AccessDeniedException", "action=CREATE", "grant"]);
    rig.hbase(&format!("create $:t cf {KEEPS_DELETES}"));
    rig.rowferry("check").expect(78, &["AccessDeniedException", "grant"]);
    rig.hbase("grant $ RC $");
    until("the grant to spread", || rig.rowferry("check").code == 0);
    // Whoever alters a table is granted all rights to it.
    let mut daemon = rig.spawn("run");
    rig.wait();
    rig.hbase("revoke $:t $");
    until("the revocation to spread", || {
        rig.sql("UPDATE t SET note = RAND() WHERE id = 1");
        daemon.exit_status().is_some()
    });
    daemon.finish().expect(78, &["target table t", "action=WRITE", "grant"]);
}

#[test]
fn nothing_but_a_kerberos_login_needs_its_library() {
    let mut rig = super::rig("no_library");
    numbered_table(&rig, "t", 1);
    // The loader finds this first, and can make nothing of it.
    std::fs::write(rig.path("libgssapi_krb5.so.2"), "").unwrap();
    rig.variables.push(("LD_LIBRARY_PATH", rig.path("").display().to_string()));
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 1);
    use_parameters(&rig, "hbase.security.authentication=kerberos");
    rig.rowferry("run").expect(78, &["libgssapi_krb5.so.2 cannot be loaded"]);
}
