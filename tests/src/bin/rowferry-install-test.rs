//! Runs an installed rowferry as an unprivileged user: from git, and from the package under systemd.

use std::path::{Path, PathBuf};

use clap::Parser;
use rowferry_tests::cassandra::Cassandra;
use rowferry_tests::container::Container;
use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::Hbase;
use rowferry_tests::http::metric;
use rowferry_tests::process::free_port;
use rowferry_tests::rig::{Outcome, PASSWORD, Rig};
use rowferry_tests::target::Target;
use rowferry_tests::until;

const ROWS: u64 = 20_000;

#[derive(Parser)]
struct Arguments {
    /// As `cargo install` left it
    binary: PathBuf,
    package: PathBuf,
    /// A Debian system with systemd
    root: PathBuf,
}

fn main() {
    let Arguments { binary, package, root } = Arguments::parse();
    let [mysql, postgres] =
        [Dialect::Mysql, Dialect::Postgres].map(|dialect| Database::start(dialect, &[]));
    let (cassandra, hbase) =
        (Cassandra::start(Default::default()), Hbase::start(Default::default()));
    from_git(&filled(Rig::new(&binary, "from_git", &mysql, &cassandra)), &binary);

    let system = Container::boot(&root, &package);
    step("the package installs on a bare system, and starts nothing");
    system.sh("dpkg --install /rowferry.deb; cd /usr/share; ls man/man1/rowferry.1.gz bash-completion/completions/rowferry").expect(0, &[]);
    system.sh("systemctl is-active rowferry").expect(3, &["inactive"]);
    system
        .sh("! systemctl start rowferry; systemctl status rowferry")
        .expect(3, &["rowferry.toml: No such file"]);
    let shop = Service::start(
        &system,
        "rowferry@shop",
        filled(Rig::new(&binary, "shop", &mysql, &cassandra)),
    );
    let only = Service::start(
        &system,
        "rowferry",
        filled(Rig::new(&binary, "rowferry", &postgres, &hbase)),
    );
    shop.reloads();
    shop.recovers();
    shop.stays_down_for_a_person();

    step("an upgrade restarts the pipelines, and a purge stops them and keeps their state");
    let before = only.property("MainPID");
    system.sh("dpkg --install /rowferry.deb").expect(0, &[]);
    assert_ne!(only.property("MainPID"), before);
    only.assert_follows();
    system
        .sh("systemctl stop rowferry; rowferry teardown --yes -c /etc/rowferry/rowferry.toml")
        .expect(0, &["slot rowferry"]);
    system.sh("dpkg --purge rowferry; ls /var/lib/rowferry/shop/db; ! systemctl is-active rowferry@shop").expect(0, &[]);
    assert!(!system.sh("journalctl").stdout.contains(PASSWORD));
    println!("All of it holds.");
}

fn step(what: &str) {
    println!("== {what}");
}

fn filled<T: Target>(rig: Rig<T>) -> Rig<T> {
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT, day DATE)");
    rig.source().fill("t", 0..ROWS, "n, n, NULL");
    rig
}

fn from_git(rig: &Rig, binary: &Path) {
    step("the binary from git copies, follows and verifies as nobody");
    std::fs::copy(binary, rig.path("rowferry")).expect("the folder is ours");
    rowferry_tests::database::give_to_postgres(&rig.path(""));
    let as_nobody = |command: &str| {
        let line = format!(
            "--reuid=nobody --regid=nogroup --clear-groups env -i ./rowferry {command} -c pipeline.toml"
        );
        rig.spawn_program("setpriv".as_ref(), &Vec::from_iter(line.split(' ')), &[])
    };
    let daemon = as_nobody("run");
    as_nobody("wait").finish().expect(0, &[]);
    rig.sql("DELETE FROM t WHERE id < 10; UPDATE t SET n = -n");
    as_nobody("verify").finish().expect(0, &["equal"]);
    assert_eq!(rig.reader().assert_all_equal(), ROWS - 10);
    daemon.terminate();
}

struct Service<'a, T> {
    system: &'a Container,
    unit: &'a str,
    rig: Rig<T>,
    file: String,
}

impl<'a, T: Target> Service<'a, T> {
    /// As the quick start has it.
    fn start(system: &'a Container, unit: &'a str, rig: Rig<T>) -> Self {
        step(&format!(
            "{unit} copies and follows as the user rowferry, with a password that only root can read"
        ));
        let (name, port) = (&rig.name, free_port());
        let (file, source) = (
            format!("/etc/rowferry/{name}.toml"),
            rig.source_url().replace("127.0.0.1", "localhost"),
        );
        let set_up = format!(
            "rowferry init --source {source} --target {} --output {file}
             echo {PASSWORD} >/etc/rowferry/secrets/{name}-source
             sed -i 's/^# listen = .*/listen = \"127.0.0.1:{port}\"/' {file}
             rowferry check -c {file}; systemctl enable --now {unit}",
            rig.target_url()
        );
        system.sh(&set_up).expect(0, &[]);
        let service = Self { system, unit, rig, file };
        service.rowferry("wait").expect(0, &[]);
        service.assert_follows();
        until("the status line", || {
            service.property("StatusText").starts_with("running: 1 of 1 tables following")
        });
        system
            .sh(&format!("stat -c %U /proc/{}/task", service.property("MainPID")))
            .expect(0, &["rowferry"]);
        system
            .sh("setpriv --reuid=rowferry --regid=nogroup --clear-groups ls /etc/rowferry/secrets")
            .expect(2, &["denied"]);
        assert!(metric(port, "process_resident_memory_bytes") > Some(1e6));
        print!(
            "{}",
            system
                .sh(&format!("systemctl status {unit}; systemd-analyze security {unit} | tail -1"))
                .stdout
        );
        service
    }

    fn rowferry(&self, command: &str) -> Outcome {
        self.system.sh(&format!("rowferry {command} -c {}", self.file))
    }

    fn systemctl(&self, command: &str) -> Outcome {
        self.system.sh(&format!("systemctl {command} {}", self.unit))
    }

    fn property(&self, name: &str) -> String {
        self.systemctl(&format!("show --value --property {name}")).stdout.trim().to_owned()
    }

    fn edit(&self, script: &str) {
        self.system.sh(&format!("sed -i '{script}' {}", self.file)).expect(0, &[]);
    }

    #[track_caller]
    fn assert_follows(&self) {
        self.rig.sql("UPDATE t SET n = n + 1 WHERE id < 100");
        self.rowferry("wait").expect(0, &[]);
        assert_eq!(self.rig.reader().assert_all_equal(), ROWS);
    }

    fn reloads(&self) {
        step("a reload fails on a bad file, and takes a good one");
        let before = self.property("MainPID");
        self.edit("s/^# max_rows_per_second = 50000/max_rows_per_second = 0/");
        self.systemctl("reload").expect(1, &[]);
        self.system
            .sh(&format!("journalctl --priority err --unit {}", self.unit))
            .expect(0, &["must be 1 or more"]);
        self.edit("s/^max_rows_per_second = 0/max_rows_per_second = 77777/");
        self.systemctl("reload").expect(0, &[]);
        self.rowferry("status").expect(0, &["77777 rows a second"]);
        assert_eq!(self.property("MainPID"), before);
    }

    fn recovers(&self) {
        step("a daemon that is killed, or that hangs, is restarted");
        let quick_watchdog = format!(
            "cd /etc/systemd/system; mkdir {0}.service.d; printf '[Service]\\nWatchdogSec=3s\\nTimeoutAbortSec=1s\\n' >{0}.service.d/quick.conf
             systemctl daemon-reload",
            self.unit
        );
        self.system.sh(&quick_watchdog).expect(0, &[]);
        for (signal, restarts) in [("KILL", "1"), ("STOP", "2")] {
            self.system.sh(&format!("kill -{signal} {}", self.property("MainPID"))).expect(0, &[]);
            until("a restart", || {
                self.property("NRestarts") == restarts && self.property("SubState") == "running"
            });
            self.assert_follows();
        }
        self.system.sh("journalctl").expect(0, &["Watchdog timeout"]);
    }

    fn stays_down_for_a_person(&self) {
        step(
            "a halt or a wrong password is not restarted, and root's commands leave the state usable",
        );
        let assert_failed = |code: &str, line: &str| {
            until("the unit to fail", || self.property("ActiveState") == "failed");
            assert_eq!(self.property("ExecMainStatus"), code);
            assert!(self.property("StatusText").contains(line), "{}", self.property("StatusText"));
        };
        self.rig.sql("SET sql_mode = ''; UPDATE t SET day = '2019-00-07' WHERE id = 1; UPDATE t SET day = NULL");
        assert_failed("65", "halted: table shop.t, key (id = 1)");
        self.system.sh(&format!("umask 077; rowferry recopy t -c {}", self.file)).expect(0, &[]);
        assert_eq!(
            self.system.sh("find /var/lib/rowferry/shop ! -user rowferry").expect(0, &[]).stdout,
            ""
        );

        self.system.sh("touch /var/lib/rowferry/shop/notes").expect(0, &[]);
        self.rowferry("teardown --yes").expect(0, &[]);
        self.rowferry("run --adopt '*' --until-caught-up").expect(0, &["it was adopted"]);

        let set_password = |password| {
            self.system.sh(&format!("echo {password} >/etc/rowferry/secrets/shop-source"))
        };
        set_password("wrong");
        self.systemctl("start").expect(1, &[]);
        assert_failed("78", "Access denied");
        set_password(PASSWORD);
        self.systemctl("start").expect(0, &[]);
        self.assert_follows();
    }
}
