//! Headless Chromium, driven over WebDriver, and the servers that a test starts.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

/// A child process that listens on 127.0.0.1. It ends with the test.
pub struct Server {
    child: Child,
    pub port: u16,
}

impl Server {
    /// Waits for the line of output in which the port follows `announcement`.
    pub fn start(command: &mut Command, announcement: &str) -> Self {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| line.split_once(announcement)?.1.trim_end_matches(['.', '/']).parse().ok());
        Self { child, port: port.expect("the server announces its port") }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Browser {
    driver: Server,
    session: String,
}

impl Browser {
    /// Needs `chromedriver` on the PATH.
    pub fn open(url: &str) -> Self {
        let driver = Server::start(Command::new("chromedriver").arg("--port=0"), "started successfully on port ");
        let mut browser = Self { driver, session: "/session".into() };
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--window-size=1400,1000",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium has no sandbox for root, as in a container, and refuses to start unless told so.
        if Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n") {
            args.push("--no-sandbox");
        }
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": url}));
        browser
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of the first element that matches, or nothing.
    pub fn text(&self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({selector:?})?.textContent ?? ''")).as_str().unwrap().into()
    }

    pub fn wait_for(&self, selector: &str, wanted: &str) {
        for _ in 0..600 {
            if self.text(selector).contains(wanted) {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("{selector} never showed {wanted:?}: {}\n{}", self.text(selector), self.console());
    }

    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.find(selector)), json!({}));
    }

    pub fn press(&self, selector: &str, keys: &str) {
        self.post(&format!("{}/value", self.find(selector)), json!({"text": keys}));
    }

    /// The messages since the last call.
    pub fn console(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }

    fn find(&self, selector: &str) -> String {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let request = minreq::post(self.driver.url(&format!("{}{path}", self.session))).with_body(body.to_string());
        let response = request.with_timeout(120).send().unwrap();
        let answer: Value = serde_json::from_slice(response.as_bytes()).unwrap();
        assert_eq!(response.status_code, 200, "{path} {body}: {answer}");
        answer["value"].clone()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = minreq::delete(self.driver.url(&self.session)).with_timeout(30).send();
    }
}
