//! The commands, as a newcomer runs them.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::{
    manual,
    shop::{DEFINITIONS, PASSWORD, Shop, url, variable},
};

struct Terminal {
    folder: TempDir,
    url: String,
}

impl Terminal {
    /// With two orders on 2026-06-11.
    async fn bare() -> Self {
        let shop = Shop::new().await;
        shop.sql.run("insert into orders values (1, 19.90, '', '2026-06-11 01:00Z'), (2, 10.60, '', '2026-06-11 02:00Z')").await;
        Self { folder: tempfile::tempdir().unwrap(), url: url("POSTGRES", &shop.name, &shop.name) }
    }

    /// And with the feed `orders`.
    async fn new() -> Self {
        let terminal = Self::bare().await;
        let definitions = format!("[tenants.acme]\ntimezone = \"Asia/Shanghai\"\n{DEFINITIONS}");
        fs::write(terminal.folder.path().join("daybook.toml"), definitions).unwrap();
        terminal.run("apply daybook.toml", 0);
        terminal.run("database set shop --secret env:DATABASE_URL", 0);
        terminal.run("feed set orders --table orders", 0);
        terminal
    }

    /// All that the command printed, which never holds the password.
    #[track_caller]
    fn run(&self, line: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_daybook"));
        command
            .args(line.split_whitespace())
            .current_dir(&self.folder)
            .env_clear()
            .env("DATABASE_URL", &self.url);
        let output = command.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && !printed.contains(PASSWORD), "{line}: {printed}");
        printed
    }

    #[track_caller]
    fn says(&self, line: &str, status: i32, words: &str) {
        let printed = self.run(line, status);
        assert!(printed.contains(words), "{line}: {printed}");
    }
}

fn holds_password(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds_password(&entry.unwrap().path())),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).contains(PASSWORD),
    }
}

#[tokio::test]
async fn a_table_becomes_a_report_and_the_secret_is_kept_nowhere() {
    let mut terminal = Terminal::new().await;
    terminal.says("pull", 0, "orders of acme: read 2 rows. Complete through");
    terminal.run("close --date 2026-06-11", 0);
    terminal.says("show sales --date 2026-06-11", 0, "30.50");
    terminal.says("feed list", 0, "idle");

    terminal.says(&format!("database set shop --secret {}", terminal.url), 2, "never the string itself");
    terminal.url = terminal.url.replace(PASSWORD, &format!("{PASSWORD}-mistyped"));
    terminal.says("pull orders", 1, "password authentication failed");
    terminal.says("pull order", 1, "did you mean `orders`");
    terminal.says("database remove shop", 1, "remove that first");
    terminal.run("feed remove orders", 0);
    terminal.run("database remove shop", 0);
    terminal.says("audit --operators", 0, "database.set");
    assert!(!holds_password(terminal.folder.path()));
}

#[tokio::test]
async fn the_page_on_postgresql_can_be_followed() {
    const PAGE: &str = "docs/postgresql.md";
    let terminal = Terminal::bare().await;
    fs::write(terminal.folder.path().join("daybook.toml"), manual::blocks(PAGE, "toml").concat()).unwrap();
    let script = manual::blocks(PAGE, "sh").concat();
    let lines = script.lines().filter_map(|line| line.strip_prefix("daybook "));
    let printed: Vec<_> = lines.map(|line| terminal.run(line, 0)).collect();
    assert!(printed.last().unwrap().contains("30.50"), "{printed:?}");
}

#[tokio::test]
async fn a_column_that_a_metric_misses_is_named() {
    let terminal = Terminal::new().await;
    fs::write(terminal.folder.path().join("more.toml"), "[tenants.acme]\ntimezone = \"Asia/Shanghai\"\n[metrics]\nnet = { aggregate = \"sum\", field = \"amont\" }").unwrap();
    terminal.run("apply more.toml", 0);
    terminal.says("pull", 0, "`net`: unknown column `amont`; did you mean `amount`?");
}

#[tokio::test]
async fn tls_is_verified() {
    let mut terminal = Terminal::new().await;
    let certificate = |name| format!("{}/{name}.pem", variable("DAYBOOK_TEST_CERTIFICATES"));
    let (by_address, by_name) = (terminal.url.clone(), terminal.url.replace("127.0.0.1", "localhost"));
    for (url, status, words) in [
        (format!("{by_name}?sslmode=require"), 1, "--authority"),
        (format!("{by_name}?sslrootcert={}", certificate("stranger")), 1, "UnknownIssuer"),
        (
            format!("{by_address}?sslmode=verify-ca&sslrootcert={}", certificate("authority")),
            1,
            "not valid for name",
        ),
        (format!("{}?sslmode=require", url("PRIMARY", "postgres", "postgres")), 1, "does not support TLS"),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={}", certificate("authority")), 0, "read 2 rows"),
    ] {
        terminal.url = url;
        terminal.says("pull", status, words);
    }
    fs::write(terminal.folder.path().join("secret"), by_name + "\n").unwrap();
    for (authority, status) in [("stranger", 1), ("authority", 0)] {
        terminal.run(
            &format!("database set shop --secret file:secret --authority {}", certificate(authority)),
            0,
        );
        terminal.run("pull", status);
    }
}
