//! The poster pulls from a real PostgreSQL, with a connection string from Secrets Manager.

use std::{env, process};

use tempfile::TempDir;
use tokio_postgres::NoTls;

use crate::{
    deployment::{STACK, aws, daybook},
    sales::{day, report, tenants, write},
};

fn url(database: &str) -> String {
    let port = env::var("DAYBOOK_TEST_POSTGRES_PORT").expect("no PostgreSQL: run tests/run");
    format!("postgresql://postgres:secret-of-postgres@127.0.0.1:{port}/{database}")
}

fn execute(database: &str, statements: &str) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (client, driver) = tokio_postgres::connect(&url(database), NoTls).await.unwrap();
        tokio::spawn(driver);
        client.batch_execute(statements).await.unwrap();
    });
}

#[test]
fn a_table_becomes_a_sealed_report_and_only_the_stacks_secrets_are_read() {
    let (stack, folder, day) = (&*STACK, TempDir::new().unwrap(), day());
    let command = |line: &str| daybook(&stack.place(), &Vec::from_iter(line.split(' ')));
    let database = format!("stack_{}", process::id());
    execute("postgres", &format!("create database {database}"));
    execute(
        &database,
        &format!(
            "create table orders as select id, id * 1.25 as amount, 'web' as channel, id % 7 as \"user\",
                timestamptz '{day} 12:00+08' as created_at, now() - interval '1 hour' as updated_at
            from generate_series(1, 1000) as id"
        ),
    );
    let definitions = tenants(&["pulled".to_owned()]) + &report(None) + "feeds = [\"orders\"]\n";
    command(&format!("apply {}", write(folder.path(), "daybook.toml", &definitions)));
    let use_secret = |name: &str| {
        let name = format!("{name}-{database}");
        aws(&["secretsmanager", "create-secret", "--name", &name, "--secret-string", &url(&database)]);
        command(&format!("database set shop --secret secretsmanager:{name}"));
    };

    use_secret("withheld");
    command("feed set orders --table orders --type payment --tenant pulled");
    let failure = stack.eventually("a refusal", || {
        stack.find("pulled", "feeds/orders")?["failure"].as_str().map(str::to_owned)
    });
    assert!(failure.contains("cannot read the secret secretsmanager:withheld-"), "{failure}");

    use_secret("readable");
    let published_after_a_pull = || {
        command("pull orders --tenant pulled");
        command(&format!("close sales --date {day} --tenant pulled"));
        command(&format!("show sales --date {day} --tenant pulled"))
    };
    let first = published_after_a_pull();
    assert_eq!([&first["completeness"], &first["totals"][0]["gross"]], ["sealed", "625625.00"]);

    execute(
        &database,
        "delete from orders where id = 4; update orders set amount = 2.25, updated_at = now() where id = 1",
    );
    let second = published_after_a_pull();
    assert_eq!([&second["totals"][0]["orders"], &second["totals"][0]["gross"]], ["999", "625621.00"]);
    assert!(stack.logs().iter().all(|line| !line.to_string().contains("secret-of-postgres")));
    stack.assert_no_complaints();
}
