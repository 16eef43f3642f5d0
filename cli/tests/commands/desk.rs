//! A scratch folder in which to run the binary, with a server of its own if the test wants one.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

pub const DEFINITIONS: &str = r#"
[tenants.acme]
timezone = "Asia/Shanghai"

[metrics]
orders = { event = "payment", aggregate = "count" }
gross = { event = "payment", aggregate = "sum", field = "amount", name = "实收" }
refunds = { event = "refund", aggregate = "sum", field = "amount" }
net = { formula = "gross - refunds" }

[reports.sales]
period = "day"
by = ["channel"]
metrics = ["orders", "gross", "net"]
"#;

pub const SALES: &str = "\
type,id,time,amount,channel
payment,p1,2025-06-11 09:30:00,19.90,web
payment,p2,2025-06-11 10:00:00,10.60,web
payment,p3,2025-06-11 23:59:59,100.00,门店
refund,r1,2025-06-11 12:00:00,5.00,web
payment,p4,2025-06-12 00:00:00,7.00,web
";

pub struct Desk {
    folder: TempDir,
    variables: Vec<(String, String)>,
    /// A shell script that sets limits, and runs its arguments.
    caps: Option<String>,
    pub server: Option<Server>,
}

pub struct Server {
    pub process: Child,
    pub url: String,
    pub key: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Desk {
    pub fn on_a_folder() -> Self {
        // So that no webhook leaves the machine, whatever a test makes up.
        let variables = vec![("DAYBOOK_WEBHOOK_NETWORKS".to_owned(), "none".to_owned())];
        Self { folder: tempfile::tempdir().unwrap(), variables, caps: None, server: None }
    }

    pub fn with_variables(mut self, variables: &[(&str, &str)]) -> Self {
        self.variables.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    pub fn over_url() -> Self {
        Self::on_a_folder().served()
    }

    pub fn served(mut self) -> Self {
        let key = self.out("key create --role operator --data served");
        self.server = Some(self.serve(self.command("serve --listen 127.0.0.1:0 --data served"), &key));
        self
    }

    /// Starts the command, and waits until it listens.
    pub fn serve(&self, mut serve: Command, key: &str) -> Server {
        serve.stderr(fs::File::create(self.path("server.log")).unwrap());
        let process = serve.stdout(Stdio::piped()).spawn().unwrap();
        let mut server = Server { process, url: String::new(), key: key.trim().to_owned() };
        let greeting = BufReader::new(server.process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        server.url = greeting.strip_prefix("Listening on ").unwrap().to_owned();
        server
    }

    /// Each process gets so much memory and CPU time, and dies if it wants more.
    #[cfg(target_os = "linux")]
    pub fn capped(mut self, megabytes: u32, seconds: u32) -> Self {
        self.caps =
            Some(format!("ulimit -d {} && ulimit -t {seconds} && exec \"$0\" \"$@\"", megabytes * 1024));
        // Each thread's stack counts, so there are as many on any machine.
        self.with_variables(&[("RAYON_NUM_THREADS", "2"), ("TOKIO_WORKER_THREADS", "2")])
    }

    /// The tenant `acme`, with its sales imported.
    pub fn with_sales(&self) -> &Self {
        self.write("daybook.toml", DEFINITIONS).out("apply daybook.toml");
        self.write("sales.csv", SALES).out("import sales.csv");
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let binary = env!("CARGO_BIN_EXE_daybook");
        let mut command = Command::new(if self.caps.is_some() { "/bin/sh" } else { binary });
        command.args(self.caps.iter().flat_map(|script| ["-c", script, binary]));
        command
            .args(line.split_whitespace())
            .current_dir(self.folder.path())
            .env_clear()
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null());
        if let Some(server) = &self.server {
            command.env("DAYBOOK_URL", &server.url).env("DAYBOOK_KEY", &server.key);
        }
        command
    }

    /// Runs a script in which no command may fail, and gives what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let binaries = Path::new(env!("CARGO_BIN_EXE_daybook")).parent().unwrap().display();
        let mut bash = Command::new("bash");
        bash.args(["-euc", &format!("curl() {{ command curl -sS --fail-with-body \"$@\"; }}\n{script}")])
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()))
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null());
        Ran::of(&mut bash).ended_with(0).out
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn out(&self, line: &str) -> String {
        self.run(line).ended_with(0).out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    /// Requires exit status 1, and these words in the message.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        self.run(line).ended_with(1).saying(words);
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn ended_with(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn saying(self, words: &[&str]) -> Self {
        assert_has(&self.err, words);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ended_with(0).out).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
}

/// One field of each object in a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Some fields of one object.
pub fn pick(object: &Value, fields: &[&str]) -> Value {
    fields.iter().map(|field| object[field].clone()).collect()
}
