//! Getting into PostgreSQL, and out of it.

use super::*;

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_store_moves_in_mid_command_and_a_backup_of_it_goes_back() {
    let postgres = Postgres::started();
    let [mut a, mut b] = named(["a", "b"]);
    let job = a.begin([shell(SLOW), shell("echo two >> effects"), text("Finished.")]);
    a.awaits_effects(1);
    has(a.wrong(&["move-store", &postgres.url()]), "abide shutdown");
    let log = a.events(&job, "");
    a.crash();
    has(a.cli(&["move-store", &postgres.url()]).stderr, "Moved 1 job");
    assert_eq!(a.ok(&["config", "get", "server.database"]).trim(), postgres.url());
    a.start();
    assert_eq!(a.events(&job, "")[..log.len()], log);
    let backup = a.scratch.path().join("backup.db").to_str().unwrap().to_owned();
    has(a.cli(&["backup", &backup]).stderr, "1 job (1 unfinished)");
    a.go();
    a.reaches(&job, "done");
    assert_eq!(a.effects(), ["once", "two"]);

    b.ok(&["restore", &backup]);
    has(b.cli(&["move-store", &postgres.url()]).stderr, "in use");
    postgres.execute("CREATE DATABASE second");
    b.set("server.name", "a");
    b.ok(&["move-store", &postgres.url().replace("2/postgres", "2/second")]);
    b.start();
    has(b.reaches(&job, "needs_review")["uncertain"].to_string(), "echo once");
    assert_eq!(a.effects().len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn tls_and_a_password_are_checked_and_the_password_stays_secret() {
    const PASSWORD: &str = "Database-Password-0123";
    let postgres = Postgres::started();
    postgres.execute(&format!("ALTER ROLE abide PASSWORD '{PASSWORD}'"));
    postgres.stop();
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([postgres.address.to_string()]).unwrap());
    postgres.write("server.crt", &own.cert.pem());
    postgres.write("server.key", &own.signing_key.serialize_pem());
    postgres.write("pg_hba.conf", "hostssl all all all scram-sha-256\n");
    postgres.start("-c ssl=on");

    let [mut rig] = named(["a"]);
    std::fs::write(rig.home.join("own.pem"), own.cert.pem()).unwrap();
    std::fs::write(rig.home.join("other.pem"), other.cert.pem()).unwrap();
    let mut examine = |password: &str, query: &str| {
        rig.set("server.database", format!("{}?{query}", postgres.url().replace('@', &format!(":{password}@"))));
        let printed = rig.cli(&["doctor"]).stdout;
        lacks(&printed, password);
        printed
    };
    has(examine(PASSWORD, "sslmode=disable"), "no encryption");
    has(examine("Another-Password", "sslmode=require"), "password authentication failed");
    has(examine(PASSWORD, "sslmode=verify-full&sslrootcert=other.pem"), "certificate");
    has(examine(PASSWORD, "sslmode=require"), "PostgreSQL answers");

    rig.set("server.database", format!("{}?sslmode=verify-full&sslrootcert=own.pem", postgres.url()));
    rig.export("PGPASSWORD", PASSWORD);
    rig.write("leak", PASSWORD);
    let job = rig.begin([shell("cat leak; echo \"[$PGPASSWORD]\""), text("Finished.")]);
    rig.reaches(&job, "done");
    has(rig.model.told(), "[redacted][]");
}
